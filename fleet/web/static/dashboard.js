// Pages are drawn by the server. This keeps them fresh, and keeps the address in step with the user's choices.
import { handleActions } from "./actions.js";
import { drawCharts, isDragging, onTimeZoom } from "./charts.js";

const EVERY_MS = 3000;
const trouble = document.getElementById("trouble");
const sections = [...document.querySelectorAll("section[id], nav[id]")];
const served = new Map(sections.map((section) => [section, section.innerHTML]));
let timer;
let latest = 0;

function warn(text) {
  trouble.textContent = text;
  trouble.hidden = !text;
}

// Only sections that changed are replaced, so what the user is typing or reading stays as it is.
function show(page) {
  document.documentElement.dataset.zone = page.documentElement.dataset.zone;
  for (const label of document.querySelectorAll("dialog .zone")) label.textContent = page.querySelector("dialog .zone").textContent;
  for (const section of sections) {
    const fresh = page.getElementById(section.id);
    if (!fresh || fresh.innerHTML === served.get(section)) continue;
    served.set(section, fresh.innerHTML);
    const controls = () => [...section.querySelectorAll("a[href], button")];
    const focused = controls().find((each) => each === document.activeElement);
    section.replaceChildren(...fresh.childNodes);
    if (focused) controls().find((each) => each.isEqualNode(focused))?.focus({ preventScroll: true });
  }
  drawCharts();
}

async function refresh() {
  clearTimeout(timer);
  const mine = ++latest;
  try {
    const response = await fetch(location.origin + location.pathname + location.search);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (mine !== latest) return;
    if (response.ok && !isDragging()) show(page);
    const problem = page.getElementById("problem")?.textContent ?? response.statusText;
    warn(response.ok ? "" : `This page is out of date: ${problem}`);
  } catch {
    warn("This page is out of date: the dashboard does not answer.");
  }
  if (mine === latest) refreshLater();
}

function refreshLater() {
  if ("live" in document.body.dataset && !document.hidden) timer = setTimeout(refresh, EVERY_MS);
}

function addressWith(choices) {
  const query = new URLSearchParams(location.search);
  for (const [name, value] of Object.entries({ ...choices, page: "" })) {
    if (value) query.set(name, value);
    else query.delete(name);
  }
  return `${location.origin}${location.pathname}?${query}`;
}

for (const form of document.querySelectorAll("form.tools")) {
  let typing;
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", () => {
    const values = new FormData(form);
    const address = addressWith(Object.fromEntries([...form.elements].map(({ name }) => [name, values.get(name)])));
    if ("reloads" in form.dataset) return location.assign(address);
    history.replaceState(history.state, "", address);
    clearTimeout(typing);
    typing = setTimeout(refresh, 200);
  });
}

// Zooming in time chooses a period, so that the figures beside the charts stay those of what is drawn.
onTimeZoom((range) => {
  if (!range) return history.state?.zoomed && history.back();
  const minute = (seconds, round) => `${new Date(round(seconds / 60) * 60000).toISOString().slice(0, 16)}Z`;
  const period = { since: minute(range[0], Math.floor), until: minute(range[1], Math.ceil), last: "" };
  history.pushState({ zoomed: true }, "", addressWith(period));
  refresh();
});
addEventListener("popstate", refresh);

handleActions(refresh, (period) => location.assign(addressWith({ ...period, last: "" })));
document.addEventListener("visibilitychange", () => document.hidden || !("live" in document.body.dataset) || refresh());
drawCharts();
refreshLater();
