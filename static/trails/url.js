// The URL holds the whole view state. This module reads and updates it, and fetches fragments of the view.

const HISTORY_MERGE_MS = 800; // updates closer together than this share one history entry
let lastUpdateTime = -Infinity;

export const getQueryParameter = (name) => new URLSearchParams(location.search).get(name);

/** Returns `base` with `changes` applied to its query. An empty value removes the parameter. */
export function buildUrl(base, changes) {
  const url = new URL(base, location.href);
  for (const [name, value] of Object.entries(changes)) {
    if (value === "") url.searchParams.delete(name);
    else url.searchParams.set(name, value);
  }
  return url;
}

/** Applies `changes` to the location and to the links that mirror it, and resets table pagination. */
export function updateUrl(changes) {
  const pageParameters = [...new URLSearchParams(location.search).keys()].filter((name) => name.endsWith(".page"));
  const url = buildUrl(location.href, { ...Object.fromEntries(pageParameters.map((name) => [name, ""])), ...changes });
  const replacesEntry = performance.now() - lastUpdateTime < HISTORY_MERGE_MS;
  lastUpdateTime = performance.now();
  history[replacesEntry ? "replaceState" : "pushState"]({ htmx: true }, "", url);
  for (const link of document.querySelectorAll('[aria-label="Period and segment"] a, a[download]')) link.href = buildUrl(link.href, changes);
}

export async function fetchJson(url) {
  const response = await fetch(url).catch(() => {
    throw new Error("The server is not responding. Is webmine still running?");
  });
  if (response.redirected) location.reload(); // the login session has expired
  if (response.ok) return response.json();
  throw new Error(response.status === 400 ? await response.text() : "The request failed. Reload the page and try again.");
}

export const fetchPart = (part, parameters = {}) => fetchJson(buildUrl(location.href, { part, ...parameters }));

/** Wraps the async `callback` so that calls never overlap: those made during a run are merged into one further run. */
export function coalesceCalls(callback) {
  let isRunning = false;
  let isPending = false;
  return async () => {
    isPending = true;
    if (isRunning) return;
    isRunning = true;
    try {
      while (isPending) {
        isPending = false;
        await callback();
      }
    } finally {
      isRunning = false;
    }
  };
}
