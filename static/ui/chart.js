// Draws Plotly figures in the page's theme. Plotly is large, so it loads only when a page has a chart.

const SERIES_COUNT = 10;
const figures = new Map();
let plotlyPromise;

function loadPlotly() {
  plotlyPromise ??= new Promise((resolve, reject) => {
    const script = Object.assign(document.createElement("script"), { src: document.body.dataset.plotly });
    script.addEventListener("load", () => resolve(window.Plotly));
    script.addEventListener("error", reject);
    document.head.append(script);
  });
  return plotlyPromise;
}

function buildTemplate() {
  const axis = { gridcolor: "var(--line)", linecolor: "var(--line)", zeroline: false, automargin: true };
  return {
    layout: {
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
      font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: "var(--muted)" },
      colorway: Array.from({ length: SERIES_COUNT }, (_, index) => `var(--series-${index + 1})`),
      margin: { l: 8, r: 8, t: 8, b: 8 },
      xaxis: { ...axis, showgrid: false },
      yaxis: axis,
      hoverlabel: { bgcolor: "var(--surface)", bordercolor: "var(--line)", font: { color: "var(--text)" } },
      legend: { orientation: "h" },
    },
  };
}

/** Return a copy of `figure` with each `var(--name)` replaced by its value in the current theme. */
function applyTheme(figure) {
  const style = getComputedStyle(document.body);
  const resolveVariable = (_, value) => {
    const name = typeof value === "string" && value.match(/^var\((--[\w-]+)\)$/)?.[1];
    return (name && style.getPropertyValue(name)) || value;
  };
  return JSON.parse(JSON.stringify(figure), resolveVariable);
}

/** Draw or redraw `figure` in `element`, which then emits Plotly's events. */
export async function drawFigure(element, figure) {
  figures.set(element, figure);
  const Plotly = await loadPlotly();
  const config = { responsive: true, displayModeBar: false, displaylogo: false, ...figure.config };
  return Plotly.react(element, applyTheme({ ...figure, layout: { ...figure.layout, template: buildTemplate() }, config }));
}

/** Draw the figures of the `chart` template tag. Each dispatches `chart:drawn` when it is drawn. */
export function drawCharts() {
  for (const chart of document.querySelectorAll("[data-chart]")) {
    const element = chart.firstElementChild;
    if (figures.has(element)) continue;
    drawFigure(element, JSON.parse(chart.dataset.chart)).then(() => {
      element.dispatchEvent(new CustomEvent("chart:drawn", { bubbles: true }));
    });
  }
}

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  for (const element of document.querySelectorAll(".js-plotly-plot")) drawFigure(element, figures.get(element));
});

// Plotly retains a chart that was removed from the DOM until it is purged.
document.addEventListener("htmx:after:swap", () => {
  for (const element of [...figures.keys()].filter((element) => !element.isConnected)) {
    window.Plotly?.purge(element);
    figures.delete(element);
  }
});
