// A button with `data-dialog` opens that dialog. Its other data fill the dialog's fields or go with the action.
const DAY_MS = 86400000;
const zone = () => document.documentElement.dataset.zone;

// Swedish dates have the order that a date field needs.
const inDays = (days) => new Date(Date.now() + days * DAY_MS).toLocaleString("sv", { timeZone: zone() }).replace(" ", "T");

// Gives the reason if the action failed.
async function send(action) {
  try {
    const response = await fetch(`${location.origin}/api/actions`, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(action),
    });
    return response.ok ? "" : (await response.json()).error;
  } catch {
    return "The dashboard did not take that. Try again.";
  }
}

function valuesOf(form) {
  const fields = [...form.elements].filter(({ name }) => name);
  const values = fields.map((field) => [field.name, field.type === "checkbox" ? field.checked : field.value]);
  return Object.fromEntries(values.filter(([, value]) => value !== ""));
}

function open(button, refresh, onPeriod) {
  const { dialog: action, subject, detail, ...given } = button.dataset;
  const dialog = document.getElementById(`${action}-dialog`);
  const form = dialog.querySelector("form");
  const error = form.querySelector(".error");
  // The server does an action once for each key, however often it is sent.
  const key = crypto.getRandomValues(new Uint32Array(4)).join("-");
  form.reset();
  error.textContent = "";
  for (const text of form.querySelectorAll("[data-shows]")) text.textContent = { subject, detail }[text.dataset.shows] ?? "";
  for (const input of form.querySelectorAll("[type=datetime-local]")) input.value = given[input.name] ?? inDays(input.dataset.days);
  if (form.elements.by) form.elements.by.value = localStorage.by ?? "";

  form.onsubmit = async (event) => {
    if (event.submitter?.formMethod === "dialog") return;
    event.preventDefault();
    const values = valuesOf(form);
    if (action === "period") return onPeriod(values);
    if (form.elements.by) localStorage.by = values.by ?? "";
    const engine = values.type ? undefined : given.engine;
    const failure = await send({ action, key, time_zone: zone(), ...given, ...values, engine });
    await refresh(); // before a refusal shows, so that a second try is made on the alert as it is now
    error.textContent = failure;
    if (!failure) dialog.close();
  };
  dialog.showModal();
}

export function handleActions(refresh, onPeriod) {
  document.addEventListener("click", (event) => {
    // The second click of a double click lands on whatever the first one has put under the pointer.
    if (event.detail > 1 && event.target.closest("button, [type=checkbox]")) event.preventDefault();
    else if (event.target.dataset.dialog) open(event.target, refresh, onPeriod);
  });
}
