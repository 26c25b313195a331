// Renders a tree as SVG. `kind` is "trails", "forward" or "backward".
import { ENTRY, EXIT, createSvgElement, formatCount, formatPercent, formatQuantity } from "./format.js";
import { computeLayout, isExpandable, isExpanded } from "./layout.js";

const PADDING = 10;
const [MIN_NAME_WIDTH, MAX_NAME_WIDTH] = [170, 340]; // within this range, the width at which every column fits
const COLUMN_OVERHEAD = 90;
const NAME_FONT_SIZE = 13;
const NOTE_FONT_SIZE = 11.5;

const canvasContext = document.createElement("canvas").getContext("2d");
const { fontFamily } = getComputedStyle(document.body);

function measureText(text, fontSize) {
  canvasContext.font = `${fontSize}px ${fontFamily}`;
  return canvasContext.measureText(text).width;
}

/** Drops leading path segments first, as the last are the most specific, and then the middle of the last segment. */
function truncateName(name, maxWidth) {
  const fitsWidth = (text) => measureText(text, NAME_FONT_SIZE) <= maxWidth;
  const suffixes = [...name.matchAll(/(?<=.)\/(?=.)/g)].slice(-8).map(({ index }) => `…${name.slice(index)}`);
  const longestFit = [name, ...suffixes].find(fitsWidth);
  if (longestFit) return longestFit;
  const characters = [...(suffixes.at(-1) ?? name)];
  const elideMiddle = (prefixLength) => `${characters.slice(0, prefixLength).join("")}…${characters.slice(-6).join("")}`;
  let prefixLength = Math.min(characters.length - 7, 60);
  while (prefixLength > 1 && !fitsWidth(elideMiddle(prefixLength))) prefixLength -= 1;
  return elideMiddle(prefixLength);
}

const computeDepth = (node) => (node.page !== null) + Math.max(0, ...node.children.map(computeDepth));

function formatTrailNote(node) {
  const sessions = `${formatQuantity(node.observed, "session")} (${formatPercent(node.share)}${node.length === 1 ? " of all" : ""})`;
  return [sessions, node.page !== EXIT && `${formatCount(node.exits)} left`, node.overrated && "overrated"].filter(Boolean).join(" · ");
}

function formatNote(node, kind) {
  if (kind === "trails" && node.stub) return `${formatCount(node.parent.other_count)} more`;
  if (kind === "trails") return formatTrailNote(node);
  if (!node.parent) return formatQuantity(node.weight, "occurrence");
  const share = `${formatPercent(node.weight / node.parent.weight)} · ${formatCount(node.weight)}`;
  if (node.stub === "others") return `${share} ${kind === "backward" ? "from" : "to"} ${formatQuantity(node.parent.other_count, "other")}`;
  return node.stub ? `${share} ${kind === "backward" ? "entered here" : "left the site"}` : share;
}

function buildLabel(node, kind, maxNameWidth) {
  const note = formatNote(node, kind);
  const name = node.stub ? "" : truncateName(node.page, maxNameWidth);
  const textWidth = Math.max(measureText(name, NAME_FONT_SIZE), measureText(note, NOTE_FONT_SIZE));
  return { name, note, width: Math.ceil(textWidth) + 2 * PADDING + 4 };
}

/** Returns the `svg` element, its size and the layout `items`. Pages that contain `searchText` are highlighted. */
export function renderTree(root, kind, searchText, containerWidth) {
  root.maxNameWidth ??= Math.min(Math.max(containerWidth / Math.max(computeDepth(root), 2) - COLUMN_OVERHEAD, MIN_NAME_WIDTH), MAX_NAME_WIDTH);
  const getWidth = (node) => (node.label ??= buildLabel(node, kind, root.maxNameWidth)).width;
  const { items, width, height } = computeLayout(root, getWidth, kind === "backward");
  for (const item of items) {
    if (item.parent || root.page === null) item.edge = renderEdge(item);
    item.element = renderNode(item, kind, searchText.toLowerCase());
  }
  const svg = createSvgElement("svg", { viewBox: `0 0 ${width} ${height}`, role: "tree", "aria-label": "Tree of pages" });
  const edges = items.map((item) => item.edge).filter(Boolean);
  svg.append(createSvgElement("g", { "aria-hidden": true }, ...edges), ...items.map((item) => item.element));
  return { svg, items, width, height };
}

function renderEdge({ parent, node, innerX, centerY, edgeOffset, edgeWidth }) {
  const [x, y] = parent ? [parent.outerX, parent.centerY + edgeOffset] : [0, centerY];
  const controlX = (x + innerX) / 2;
  return createSvgElement("path", {
    class: node.stub || node.page === EXIT ? "edge secondary" : "edge",
    d: `M${x},${y}C${controlX},${y} ${controlX},${centerY} ${innerX},${centerY}`,
    "stroke-width": edgeWidth,
  });
}

function renderNode(item, kind, searchText) {
  const { node, left, top, width, height } = item;
  const { name, note } = node.label;
  const classFlags = {
    [`stub ${node.stub}`]: node.stub,
    boundary: node.page === EXIT || node.page === ENTRY,
    overrated: node.overrated,
    match: node.is_at_goal || (searchText && node.page?.toLowerCase().includes(searchText)),
  };
  const group = createSvgElement("g", {
    class: ["node", ...Object.keys(classFlags).filter((className) => classFlags[className])].join(" "),
    role: "treeitem",
    tabindex: -1,
    "aria-level": item.column + 1,
    "aria-label": node.stub ? note : `${node.page}, ${note}`,
    "aria-expanded": isExpandable(node) ? isExpanded(node) : undefined,
  });
  group.append(createSvgElement("rect", { class: "box", x: left, y: top, width, height, rx: 7 }));
  const anchor = kind === "backward" ? { x: left + width - PADDING, "text-anchor": "end" } : { x: left + PADDING };
  const createText = (className, y, fontSize, text) => createSvgElement("text", { class: className, ...anchor, y: top + y, "font-size": fontSize }, text);
  if (node.stub) group.append(createText("note", 17, NOTE_FONT_SIZE, note));
  else group.append(createSvgElement("title", {}, node.page), createText("name", 17, NAME_FONT_SIZE, name), createText("note", 32, NOTE_FONT_SIZE, note));
  if (isExpandable(node)) group.append(renderToggle(item, kind));
  return group;
}

/** Returns the expand button on the outer side of a node. While collapsed, it shows the subtree's trail count. */
function renderToggle({ node, innerX, outerX, centerY }, kind) {
  const label = isExpanded(node) ? "−" : `+${kind === "trails" ? formatCount(node.trails) : ""}`;
  const width = Math.max(16, measureText(label, NOTE_FONT_SIZE) + 9);
  const centerX = outerX + Math.sign(outerX - innerX) * (width / 2 - 8);
  return createSvgElement(
    "g",
    { class: "toggle" },
    createSvgElement("rect", { class: "hit-area", x: centerX - width / 2 - 8, y: centerY - 20, width: width + 16, height: 40 }),
    createSvgElement("rect", { class: "knob", x: centerX - width / 2, y: centerY - 8, width, height: 16, rx: 8 }),
    createSvgElement("text", { x: centerX, y: centerY + 4, "font-size": NOTE_FONT_SIZE, "text-anchor": "middle" }, label),
  );
}
