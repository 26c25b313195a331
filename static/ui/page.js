// Behaviour shared by all pages: charts, menus, and messages for failed requests.
import { showAlert } from "./alert.js";
import { drawCharts } from "./chart.js";
import { saveDrafts } from "./drafts.js";
import { FAILURE_MESSAGE, OFFLINE_MESSAGE, isUserError, showFormError } from "./forms.js";

document.addEventListener("htmx:after:request", (event) => {
  const { request, response, text, sourceElement, sourceEvent } = event.detail.ctx;
  if (response.status >= 400) {
    event.preventDefault(); // leaves the page and its URL unchanged
    if (!isUserError(response)) showAlert(FAILURE_MESSAGE);
    else if (request.form && ["submit", "click"].includes(sourceEvent.type)) showFormError(request.form, response, text);
    else showAlert(text);
  } else if (!sourceElement.matches(".job")) showAlert("");
});

document.addEventListener("htmx:error", () => showAlert(OFFLINE_MESSAGE));

// A finished job reloads the page, unless that would discard unsaved input or dropped files, or cancel a navigation.
let hasUnsavedInput = false;
let hasPendingNavigation = false;
window.navigation?.addEventListener("navigate", ({ destination, downloadRequest, navigationType }) => {
  hasPendingNavigation ||= !destination.sameDocument && downloadRequest === null && navigationType !== "reload";
});
window.addEventListener("pagehide", () => (hasPendingNavigation = false)); // the back/forward cache keeps this state
document.addEventListener("input", ({ target }) => (hasUnsavedInput ||= Boolean(target.closest("form[method=post]"))));
document.addEventListener("drop", () => (hasUnsavedInput = true));
document.addEventListener("htmx:before:response", (event) => {
  const { sourceElement: job, hx } = event.detail.ctx;
  if (!(job.matches(".job") && hx.refresh)) return;
  if (hasUnsavedInput || hasPendingNavigation) {
    event.preventDefault();
    const link = Object.assign(document.createElement("a"), { href: "", textContent: "It has ended: reload" });
    link.addEventListener("click", () => saveDrafts());
    job.replaceWith(link);
  } else job.replaceWith(job.cloneNode(true)); // the clone does not poll, so a slow reload is not restarted
});

document.addEventListener("click", ({ target }) => {
  if (target.closest("[data-back]")) history.back();
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.contains(target);
});

document.addEventListener("keydown", ({ key }) => {
  const menu = document.querySelector(".menu[open]");
  if (key !== "Escape" || !menu) return;
  menu.open = false;
  menu.querySelector("summary").focus();
});

document.addEventListener("htmx:after:swap", drawCharts);
drawCharts();
document.querySelector(".tabs [aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
