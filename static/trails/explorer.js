// Synchronizes the summary, the diagram and the table with the parameters in the URL.
import { showAlert } from "../ui/alert.js";
import { drawFigure } from "../ui/chart.js";
import { buildTrailUrl, showDetails } from "./details.js";
import { SEPARATOR, createRouteChips } from "./format.js";
import { ThresholdSliders } from "./sliders.js";
import { TreeView } from "./tree.js";
import { coalesceCalls, fetchPart, getQueryParameter, updateUrl } from "./url.js";

const DEBOUNCE_MS = 200; // delays the requests for the table and the curves, so that the server answers the tree first
const getElement = (id) => document.getElementById(id);

export function initExplorer(initialState) {
  let state, debounceTimer;
  const slidersForm = document.querySelector("[data-sliders]");
  const sliders = slidersForm && new ThresholdSliders(slidersForm, applyChanges);
  const tree = new TreeView(getElement("tree"), {
    fetchChildren: (node, skip) => fetchPart("branch", { at: node.path.join(SEPARATOR), skip }),
    onSelect: (node) => showDetails(getElement("details"), node, state, () => focusNode(node)),
    onOpen: (node) => location.assign(buildTrailUrl(node.route, state.links)),
    onFocus: focusNode,
    onError: (error) => showAlert(error.message),
  });

  const reloadState = coalesceCalls(async () => {
    getElement("summary").classList.add("htmx-request");
    try {
      renderState(await fetchPart("picture"));
      showAlert("");
      debounceTimer = setTimeout(reloadTableAndCurves, DEBOUNCE_MS);
    } catch (error) {
      showAlert(error.message);
    }
    getElement("summary").classList.remove("htmx-request");
  });

  function applyChanges(changes) {
    // The server selects page types only for a URL without settings, so the URL must now hold that choice.
    const granularity = sliders && state.by === "type" ? { by: "type" } : {};
    updateUrl({ ...granularity, ...changes, ...("rank" in changes && { "trails.sort": "" }) });
    reloadState();
  }

  function reloadTableAndCurves() {
    htmx.ajax("GET", location.href, { source: document.querySelector("[data-follows-diagram] .table") });
    sliders?.loadCurves();
  }

  function focusNode(node) {
    const route = node.route.join(SEPARATOR);
    if (state.kind === "trails") return applyChanges({ focus: route });
    updateUrl({ [state.kind === "backward" ? "goal" : "origin"]: route });
    location.reload();
  }

  function renderState(newState) {
    clearTimeout(debounceTimer);
    state = newState;
    const hasDiagram = Boolean(state.tree || state.sankey);
    getElement("summary").innerHTML = state.summary;
    if (state.search) getElement("search").innerHTML = state.search;
    getElement("focus").hidden = !(state.kind === "trails" && state.route.length);
    getElement("focus").querySelector(".route").replaceChildren(...createRouteChips(state.route));
    getElement("empty-diagram").hidden = hasDiagram;
    getElement("sankey-frame").hidden = !state.sankey;
    for (const element of document.querySelectorAll("[data-tree-only]")) element.hidden = !state.tree;
    for (const button of document.querySelectorAll("[data-export]")) button.disabled = !hasDiagram;
    if (state.sankey) drawSankey(state);
    tree.setState(state, getQueryParameter("find") ?? "");
    sliders?.setValues(state.thresholds);
  }

  bindForms(applyChanges);
  const zoomActions = { in: () => tree.zoom.zoomIn(), out: () => tree.zoom.zoomOut(), fit: () => tree.zoom.zoomToFit() };
  for (const button of document.querySelectorAll("[data-zoom]")) button.addEventListener("click", zoomActions[button.dataset.zoom]);
  history.replaceState({ htmx: true }, ""); // htmx then reloads the page on Back, as it does after sorting a table
  renderState(initialState);
  sliders?.loadCurves();
}

/** Draws the diagram at no less than its minimum width, scrolled to the side of its root. */
async function drawSankey({ sankey, kind }) {
  const element = getElement("sankey");
  element.style.minWidth = `${sankey.layout.meta.min_width}px`;
  await drawFigure(element, sankey);
  if (element.offsetParent) await window.Plotly.Plots.resize(element);
  if (kind === "backward") element.parentElement.scrollLeft = element.clientWidth;
}

/** Calls `applyChanges` when a field of a `data-live` form changes or a `data-set` button is clicked. */
function bindForms(applyChanges) {
  const forms = [...document.querySelectorAll("form[data-live]")];
  const readValue = (field) => (field.type === "checkbox" && !field.checked ? "0" : field.value.trim());
  for (const form of forms) {
    form.addEventListener("input", ({ target: field }) => {
      if (field.name && field.checkValidity()) applyChanges({ [field.name]: readValue(field) });
    });
    form.addEventListener("submit", (event) => event.preventDefault());
  }
  document.addEventListener("click", ({ target }) => {
    const button = target.closest("[data-set]");
    if (!button) return;
    const changes = Object.fromEntries(new URLSearchParams(button.dataset.set));
    for (const field of forms.flatMap((form) => [...form.elements])) {
      if (!(field.name in changes) || field.type === "hidden") continue;
      if (field.type === "checkbox") field.checked = changes[field.name] === "1";
      else field.value = changes[field.name];
    }
    applyChanges(changes);
  });
}
