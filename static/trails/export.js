// Downloads the displayed tree or chart as SVG or PNG, with styles inlined.
import { createElement, createSvgElement } from "./format.js";

const INLINED_PROPERTIES = ["fill", "stroke", "stroke-width", "stroke-dasharray", "stroke-opacity", "font-family", "font-weight"];
const PIXEL_RATIO = 2;
const MAX_CANVAS_SIZE = 16000; // pixels per side

export async function exportDiagram(section, format) {
  const tree = section.querySelector(".tree > svg");
  const background = getComputedStyle(section).backgroundColor;
  const svg = tree ? cloneWithInlineStyles(tree) : await convertChartToSvg(section.querySelector(".js-plotly-plot"));
  const { x, y, width, height } = svg.viewBox.baseVal;
  svg.prepend(createSvgElement("rect", { x, y, width, height, fill: background }));
  svg.setAttribute("width", width);
  svg.setAttribute("height", height);
  const svgBlob = new Blob([new XMLSerializer().serializeToString(svg)], { type: "image/svg+xml" });
  const href = URL.createObjectURL(format === "svg" ? svgBlob : await convertSvgToPng(svgBlob, width, height));
  createElement("a", { href, download: `trails.${format}` }).click();
}

function cloneWithInlineStyles(svg) {
  const clone = svg.cloneNode(true);
  const clonedElements = clone.querySelectorAll("*");
  svg.querySelectorAll("*").forEach((element, index) => {
    const style = getComputedStyle(element);
    for (const name of INLINED_PROPERTIES) clonedElements[index].setAttribute(name, style.getPropertyValue(name));
  });
  return clone;
}

async function convertChartToSvg(chart) {
  const size = { width: chart.clientWidth, height: chart.clientHeight };
  const markup = await window.Plotly.toImage(chart, { format: "svg", imageDataOnly: true, ...size });
  return new DOMParser().parseFromString(markup, "image/svg+xml").documentElement;
}

async function convertSvgToPng(svgBlob, width, height) {
  const image = createElement("img", { src: URL.createObjectURL(svgBlob) });
  await image.decode();
  const scale = Math.min(PIXEL_RATIO, MAX_CANVAS_SIZE / Math.max(width, height));
  const canvas = new OffscreenCanvas(width * scale, height * scale);
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  return canvas.convertToBlob();
}
