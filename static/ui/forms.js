// Behaviour shared by all forms: one submission at a time, errors beside their fields, and state in the URL.
import { showAlert } from "./alert.js";
import { restoreDrafts, saveDrafts } from "./drafts.js";

const IDEMPOTENCY_FIELD = "idempotency_key"; // read by apps/accounts/middleware.py
const EDITABLE_SELECTOR = "input[name]:not([type=hidden]), textarea[name], select[name]";
export const FAILURE_MESSAGE = "That did not work. Reload the page and try again.";
export const OFFLINE_MESSAGE = "webmine does not answer. Is it still running?";

// A form's key lasts until a response arrives, so the server recognizes a retry after a lost connection.
const idempotencyKeys = new WeakMap();

function getIdempotencyKey(form) {
  if (!idempotencyKeys.has(form)) idempotencyKeys.set(form, crypto.getRandomValues(new Uint32Array(4)).join("-"));
  return idempotencyKeys.get(form);
}

/** Return the current query string merged with the fields of `form`. Tables reset to their first page. */
function buildQuery(form) {
  const query = new URLSearchParams(location.search);
  for (const name of [...query.keys()].filter((name) => name.endsWith(".page"))) query.delete(name);
  for (const [name, value] of new Map(new FormData(form))) {
    const values = [value, ...query.getAll(name).slice(1)].filter(Boolean); // a field edits a filter's first value
    if (values.length) query.set(name, values.shift());
    else query.delete(name);
    for (const otherValue of values) query.append(name, otherValue);
  }
  return query;
}

export const isUserError = ({ status, headers }) => status === 400 && headers.get("Content-Type").startsWith("text/plain");

function clearError(form) {
  const error = form.querySelector(".field-error");
  if (!error) return;
  for (const field of form.querySelectorAll("[aria-errormessage]")) field.ariaInvalid = null;
  error.remove();
}

/** Return the field named `fieldName`, else the one whose value `message` quotes, else the only one. */
function findInvalidField(form, message, fieldName) {
  const fields = [...form.querySelectorAll(EDITABLE_SELECTOR)];
  const isQuoted = ({ value }) => value.trim() && message.includes(`“${value.trim()}”`);
  return fields.find(({ name }) => name === fieldName) ?? fields.find(isQuoted) ?? (fields.length === 1 ? fields[0] : null);
}

/** Show the `UserError` in `response` beside its field, or at the end of `form`. `message` is its body. */
export function showFormError(form, response, message) {
  if (!form.querySelector(EDITABLE_SELECTOR)) return showAlert(message);
  clearError(form);
  const id = `error-${performance.now().toFixed()}`;
  const error = Object.assign(document.createElement("p"), { id, className: "field-error", textContent: message });
  error.role = "alert";
  const field = findInvalidField(form, message, response.headers.get("X-Invalid-Field"));
  const container = field?.closest(".field, .row");
  if (container?.matches(".field") && form.contains(container)) container.append(error);
  else if (container && container !== form && form.contains(container)) container.after(error);
  else form.append(error);
  if (field) {
    field.ariaInvalid = "true";
    field.setAttribute("aria-errormessage", id);
    field.closest("details")?.setAttribute("open", "");
    field.focus();
  }
  error.scrollIntoView({ block: "nearest" });
}

/** Return the response, or null after showing why the request failed. */
async function requestOrShowError(form, url, options) {
  const headers = { "HX-Request": "true", "X-CSRFToken": document.body.dataset.csrf };
  try {
    const response = await fetch(url, { headers, cache: "no-store", ...options });
    idempotencyKeys.delete(form);
    if (isUserError(response)) showFormError(form, response, await response.text());
    else if (response.status >= 500) showAlert(FAILURE_MESSAGE);
    else return response;
  } catch {
    showAlert(OFFLINE_MESSAGE);
  }
  return null;
}

function navigateTo(url) {
  const target = new URL(url, location);
  const isFragmentChange = target.hash && target.pathname + target.search === location.pathname + location.search;
  location.assign(target);
  if (isFragmentChange) location.reload();
}

/** Navigate only if the server accepts the query, so that invalid input stays in its form. */
async function submitQuery(form, submitter) {
  const isInUrl = "inUrl" in form.dataset;
  const url = new URL(isInUrl ? location : (form.getAttribute("action") ?? ""), location);
  url.search = isInUrl ? buildQuery(form) : new URLSearchParams(new FormData(form, submitter));
  if (await requestOrShowError(form, url)) navigateTo(url);
}

/** Post `form` without leaving the page, and follow the redirect. The browser resends it if the response is a page. */
async function submitInBackground(form, submitter) {
  const url = submitter?.getAttribute("formaction") ?? form.getAttribute("action") ?? location.href;
  const body = new URLSearchParams(new FormData(form, submitter));
  body.set(IDEMPOTENCY_FIELD, getIdempotencyKey(form));
  const response = await requestOrShowError(form, url, { method: "POST", body });
  if (response?.headers.has("HX-Redirect")) return navigateTo(response.headers.get("HX-Redirect"));
  form.ariaBusy = null;
  if (!response) return restoreDrafts();
  resentForm = form;
  form.requestSubmit(submitter);
}

let resentForm = null;

function submitPostForm(event) {
  const { target: form, submitter } = event;
  saveDrafts(form);
  form.ariaBusy = "true";
  if (form.querySelector("[type=password]")) return; // password managers need a navigation; Django renders the errors
  if (form !== resentForm && form.querySelector(EDITABLE_SELECTOR)) {
    event.preventDefault();
    submitInBackground(form, submitter);
  } else {
    const addKey = ({ formData }) => formData.set(IDEMPOTENCY_FIELD, getIdempotencyKey(form));
    form.addEventListener("formdata", addKey, { once: true });
  }
}

function cancelEvent(event) {
  event.preventDefault();
  event.stopImmediatePropagation();
}

// The second click of a double click may hit another button, which has replaced the first.
document.addEventListener(
  "click",
  (event) => event.detail > 1 && event.target.closest("button")?.closest("form[method=post], [hx-post]") && cancelEvent(event),
  { capture: true },
);
document.addEventListener("submit", (event) => event.target.ariaBusy && cancelEvent(event), { capture: true });

// On the window, so that it runs after the listeners of htmx and of single pages.
window.addEventListener("submit", (event) => {
  const form = event.target;
  clearError(form);
  if (event.defaultPrevented) return;
  if (form.dataset.confirm && form !== resentForm && !confirm(form.dataset.confirm)) event.preventDefault();
  else if (form.getAttribute("method") === "post") submitPostForm(event);
  else {
    event.preventDefault();
    submitQuery(form, event.submitter);
  }
});

/** Whether the user pressed a button for this htmx request, unlike for a live preview. */
const isAction = ({ request, sourceEvent }) => request.method === "POST" && ["submit", "click"].includes(sourceEvent.type);

document.addEventListener("htmx:config:request", ({ detail: { ctx } }) => {
  ctx.request.headers["X-CSRFToken"] = document.body.dataset.csrf;
  if (ctx.sourceElement.matches("form[data-in-url]")) ctx.request.body = buildQuery(ctx.sourceElement);
  if (isAction(ctx)) ctx.request.body.set(IDEMPOTENCY_FIELD, getIdempotencyKey(ctx.sourceElement));
});

document.addEventListener("htmx:before:request", ({ detail: { ctx } }) => {
  if (!isAction(ctx)) return;
  saveDrafts(ctx.request.form);
  ctx.sourceElement.ariaBusy = "true";
});

document.addEventListener("htmx:finally:request", ({ detail: { ctx } }) => {
  if (!isAction(ctx) || ctx.hx?.redirect || ctx.hx?.refresh) return;
  if (ctx.response) idempotencyKeys.delete(ctx.sourceElement);
  ctx.sourceElement.ariaBusy = null;
  restoreDrafts();
});

window.addEventListener("pageshow", () => {
  resentForm = null;
  for (const form of document.querySelectorAll("form[aria-busy]")) {
    form.ariaBusy = null; // the page has returned from the back/forward cache
    idempotencyKeys.delete(form);
  }
  setTimeout(restoreDrafts); // after htmx has started, so that previews react to the restored input
});
