// Formatting of numbers and routes, as text and as DOM elements.

export const SEPARATOR = " > ";
export const ENTRY = "(entry)";
export const EXIT = "(exit)";

const integerFormat = new Intl.NumberFormat("en");
const twoDigitFormat = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 });

export const formatCount = (value) => integerFormat.format(Math.round(value));
export const formatNumber = (value) => (value >= 100 ? formatCount(value) : twoDigitFormat.format(value));
export const formatQuantity = (value, noun) => `${formatCount(value)} ${noun}${value === 1 ? "" : "s"}`;

export function formatPercent(share) {
  if (share > 0 && share < 0.00001) return "<0.001%";
  if (share >= 0.995 && share < 1) return ">99%";
  return `${twoDigitFormat.format(share * 100)}%`;
}

export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function createSvgElement(tag, attributes = {}, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) if (value !== undefined) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export function createRouteChips(route) {
  const createChip = (page) => createElement("bdi", { className: "chip", title: page }, page);
  return route.map((page) => createElement("span", { className: "step" }, createChip(page)));
}
