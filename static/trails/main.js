// Entry point of the trails pages: initializes the components that the current page contains.
import { attachAutocomplete } from "./autocomplete.js";
import { initExplorer } from "./explorer.js";
import { exportDiagram } from "./export.js";

const stateElement = document.getElementById("state");
if (stateElement) initExplorer(JSON.parse(stateElement.textContent));

for (const form of document.querySelectorAll("[data-complete]")) attachAutocomplete(form);

for (const button of document.querySelectorAll("[data-export]")) {
  button.addEventListener("click", () => exportDiagram(button.closest("section"), button.dataset.export));
}

// Sliders and tables change the URL after the page has loaded.
for (const form of document.querySelectorAll("[data-follows-url]")) {
  form.addEventListener("submit", () => (form.action = Object.assign(new URL(form.action), { search: location.search }).href));
}

// The first request for a large site or a new segment takes seconds, so show the progress bar during navigation.
const main = document.querySelector("main");
addEventListener("beforeunload", () => main.classList.add("htmx-request"));
addEventListener("pageshow", () => main.classList.remove("htmx-request"));
