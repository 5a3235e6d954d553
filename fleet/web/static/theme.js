// This runs before the page is drawn, so that a dark page does not flash white.
{
  const root = document.documentElement;
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  const show = (theme) => {
    root.dataset.theme = theme ?? localStorage.theme ?? (prefersDark.matches ? "dark" : "light");
    dispatchEvent(new Event("themechange"));
  };
  show();
  prefersDark.addEventListener("change", () => show());
  addEventListener("beforeprint", () => show("print"));
  addEventListener("afterprint", () => show());
  addEventListener("click", ({ target }) => {
    if (target.id === "theme") show((localStorage.theme = root.dataset.theme === "dark" ? "light" : "dark"));
  });
}
