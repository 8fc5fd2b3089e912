// Event handlers for every page, selected by data attributes.
import { subscribeToSnapshots } from "./live.js";

for (const element of document.querySelectorAll("[data-live]")) {
  subscribeToSnapshots(element, element.dataset.live);
}

document.addEventListener("click", async ({ target }) => {
  if (target.matches("[data-theme-switch]")) {
    const { dataset } = document.documentElement;
    dataset.bsTheme = dataset.bsTheme === "dark" ? "light" : "dark";
    localStorage.setItem("theme", dataset.bsTheme);
    document.dispatchEvent(new Event("themechange"));
  } else if (target.matches("[data-copy]")) {
    await navigator.clipboard.writeText(target.previousElementSibling.textContent);
    target.textContent = "Copied";
  }
});

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

document.addEventListener("change", ({ target }) => {
  if (target.form?.matches("[data-submit-on-change]")) target.form.requestSubmit();
});
