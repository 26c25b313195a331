// The details panel: the statistics and links of the selected tree node.
import { ENTRY, EXIT, SEPARATOR, createElement, createRouteChips, formatCount, formatNumber, formatPercent, formatQuantity } from "./format.js";
import { buildUrl } from "./url.js";

/** Returns the URL of the trail's page, or of the session list if `route` has no real page. */
export function buildTrailUrl(route, links) {
  const hasPage = route.some((page) => page !== ENTRY && page !== EXIT);
  return hasPage ? buildUrl(links.trail, { trail: route.join(SEPARATOR) }) : buildUrl(links.sessions, {});
}

/** Returns the URL of the sessions of `links` that also match `filter`. A filter of the same name is not replaced. */
function buildSessionsUrl(links, filter) {
  const url = buildUrl(links.sessions, {});
  for (const [name, value] of Object.entries(filter)) url.searchParams.append(name, value);
  return url;
}

export function showDetails(panel, selectedNode, { kind, links }, onFocus) {
  const node = selectedNode?.stub === "end" ? resolveEndStub(selectedNode, kind) : selectedNode;
  panel.hidden = !node || node.stub === "others";
  if (panel.hidden) return;
  const createLink = (label, href) => createElement("a", { className: "button small", href }, label);
  const routeText = node.route.join(SEPARATOR);
  const actions = [createLink("Open this trail", buildTrailUrl(node.route, links))];
  if (links.sessions) { // empty in a stale run
    actions.push(createLink("View sessions", buildSessionsUrl(links, node.filter ?? { through: routeText })));
    const exitFilter = { through: [routeText, EXIT].join(SEPARATOR) };
    if (node.exits) actions.push(createLink(`${formatCount(node.exits)} that left here`, buildSessionsUrl(links, exitFilter)));
  }
  if (node.route[0] !== ENTRY) actions.push(createLink("How they get here", buildUrl(links.flow, { goal: routeText })));
  if (node.route.at(-1) !== EXIT) actions.push(createLink("Where they go next", buildUrl(links.flow, { origin: routeText })));
  if (node.parent && !node.stub) actions.push(createElement("button", { className: "small", onclick: onFocus }, "Focus"));
  panel.replaceChildren(
    createElement("p", { className: "route" }, ...createRouteChips(node.route)),
    createElement("p", {}, kind === "trails" ? describeTrail(node) : describePath(node)),
    createElement("p", { className: "row" }, ...actions),
  );
}

/** Returns `stub` as a node whose route includes the entry or the exit. */
function resolveEndStub(stub, kind) {
  const { route } = stub.parent;
  return { ...stub, route: kind === "backward" ? [ENTRY, ...route] : [...route, EXIT], observed: stub.weight };
}

function describeTrail(node) {
  const { walks: occurrences, exits, elsewhere } = node;
  const outcomes = `${formatCount(occurrences - exits - elsewhere)} continue along its branches, ${formatCount(elsewhere)} go elsewhere and ${formatCount(exits)} exit`;
  return [
    `Probability ${formatPercent(node.weight)}, lift ${formatNumber(node.lift)}× per step.`,
    `In ${formatQuantity(node.observed, "session")} of ${formatQuantity(node.visitors, "visitor")}.`,
    occurrences && node.page !== EXIT ? `Of its ${formatQuantity(occurrences, "occurrence")}, ${outcomes}.` : "",
    node.overrated ? `The chain overrates it: it expects ${formatNumber(node.expected)} occurrences.` : "",
    node.cut ? "It is truncated at the maximum trail length." : "",
  ].join(" ");
}

function describePath(node) {
  let root = node;
  while (root.parent) root = root.parent;
  const visitors = node.visitors ? ` of ${formatQuantity(node.visitors, "visitor")}` : "";
  return `${formatQuantity(node.weight, "occurrence")} (${formatPercent(node.weight / root.weight)} of all), in ${formatQuantity(node.observed, "session")}${visitors}.`;
}
