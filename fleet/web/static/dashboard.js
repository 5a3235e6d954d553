// Pages are drawn by the server. This keeps them fresh, and sends the buttons' actions.
const EVERY_MS = 3000;
const DAY_MS = 86400000;
const trouble = document.getElementById("trouble");
let timer;
let latest = 0;

function warn(text) {
  trouble.textContent = text;
  trouble.hidden = !text;
}

// Only sections that changed are replaced, so what the user is typing or reading stays as it is.
function show(page) {
  for (const section of document.querySelectorAll("section[id], nav[id]")) {
    const fresh = page.getElementById(section.id);
    if (!fresh || fresh.innerHTML === section.innerHTML) continue;
    const controls = () => [...section.querySelectorAll("a[href], button")];
    const focused = controls().find((each) => each === document.activeElement);
    section.replaceChildren(...fresh.childNodes);
    if (focused) controls().find((each) => each.isEqualNode(focused))?.focus({ preventScroll: true });
  }
}

async function refresh() {
  clearTimeout(timer);
  const mine = ++latest;
  try {
    const response = await fetch(location.origin + location.pathname + location.search);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (mine !== latest) return;
    if (response.ok) show(page);
    const problem = page.getElementById("problem")?.textContent ?? response.statusText;
    warn(response.ok ? "" : `This page is out of date: ${problem}`);
  } catch {
    warn("This page is out of date: the dashboard does not answer.");
  }
  if (mine === latest && !document.hidden) timer = setTimeout(refresh, EVERY_MS);
}

// Gives the reason if the action failed.
async function send(action) {
  try {
    const response = await fetch(`${location.origin}/api/actions`, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(action),
    });
    if (!response.ok) return (await response.json()).error;
  } catch {
    return "The dashboard did not take that. Try again.";
  }
  await refresh();
}

document.addEventListener("click", async ({ target }) => {
  if (!target.dataset.action) return;
  const action = { ...target.dataset };
  const dialog = document.getElementById(`${action.action}-dialog`);
  if (!dialog) {
    const error = await send(action);
    if (error) alert(error);
    return;
  }
  const form = dialog.querySelector("form");
  const error = form.querySelector(".error");
  form.reset();
  error.textContent = "";
  for (const input of form.querySelectorAll("[data-days]")) {
    const usual = new Date(Date.now() + input.dataset.days * DAY_MS).toISOString().slice(0, 19);
    input.value = action[input.name] ?? usual;
  }
  form.onsubmit = async (event) => {
    if (event.submitter?.formMethod === "dialog") return;
    event.preventDefault();
    error.textContent = await send({ ...action, ...Object.fromEntries(new FormData(form)) });
    if (!error.textContent) dialog.close();
  };
  dialog.showModal();
});

for (const form of document.querySelectorAll("form.tools")) {
  let typing;
  form.addEventListener("input", () => {
    const filled = [...new FormData(form)].filter(([, value]) => value);
    history.replaceState(null, "", `?${new URLSearchParams(filled)}`);
    clearTimeout(typing);
    typing = setTimeout(refresh, 200);
  });
}

if (!document.getElementById("problem")) {
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  timer = setTimeout(refresh, EVERY_MS);
}
