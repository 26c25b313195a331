// Logarithmic sliders for θ and δ, each below a curve of the trail count at its values.
import { createSvgElement, formatCount, formatQuantity } from "./format.js";
import { coalesceCalls, fetchPart, getQueryParameter } from "./url.js";

const formatThreshold = (value, precision = 2) => String(Number(value.toPrecision(precision)));

export class ThresholdSliders {
  constructor(form, applyChanges) {
    this.sliders = [...form.querySelectorAll("[data-threshold]")].map((container) => new Slider(container));
    this.resetButton = form.querySelector("[data-suggest]");
    this.resetButton.addEventListener("click", () => applyChanges({ support: "", confidence: "" }));
    // Both values go into the URL, so that the other threshold stays at its suggested value.
    const submitValues = () => applyChanges(Object.fromEntries(this.sliders.map(({ name, textInput }) => [name, textInput.value.trim()])));
    for (const slider of this.sliders) {
      slider.textInput.addEventListener("change", submitValues);
      slider.rangeInput.addEventListener("input", () => {
        slider.textInput.value = formatThreshold(10 ** slider.rangeInput.valueAsNumber);
        submitValues();
      });
    }
    this.loadCurves = coalesceCalls(async () => {
      const curves = await fetchPart("curves").catch(() => null); // the diagram's request reports any error
      if (curves) for (const slider of this.sliders) slider.drawCurve(curves[slider.name]);
    });
  }

  setValues(thresholds) {
    for (const slider of this.sliders) slider.setValue(getQueryParameter(slider.name) ?? formatThreshold(thresholds[slider.name], 6));
    this.resetButton.hidden = !this.sliders.some(({ name }) => getQueryParameter(name));
  }
}

class Slider {
  constructor(container) {
    this.container = container;
    this.name = container.dataset.threshold;
    this.rangeInput = container.querySelector("[type=range]");
    this.textInput = container.querySelector(".threshold-input");
    this.curve = container.querySelector(".curve");
    this.readout = container.querySelector(".readout");
    const caption = this.readout.textContent;
    this.curve.addEventListener("pointermove", (event) => this.updateReadout(event));
    this.curve.addEventListener("pointerleave", () => (this.readout.textContent = caption));
  }

  setValue(text) {
    const isEditing = document.activeElement === this.textInput && this.textInput.value.trim();
    if (!isEditing) this.textInput.value = text;
    if (formatThreshold(10 ** this.rangeInput.valueAsNumber) !== text) this.rangeInput.value = Math.log10(Number(text));
    this.rangeInput.setAttribute("aria-valuetext", text);
  }

  /** Returns the x coordinate of `value`, from 0 at the slider's left end to 100 at its right. */
  computeX(value) {
    return 100 * Math.max(0, 1 - Math.log10(value) / Number(this.rangeInput.min));
  }

  /** `points` are [value, trail count] pairs. A count of null means more than `maxTrails`. */
  drawCurve({ points, suggested, max_trails: maxTrails }) {
    Object.assign(this, { points, maxTrails });
    const maxLogCount = Math.log(1 + Math.max(10, ...points.map(([, count]) => count ?? maxTrails)));
    const vertices = points.map(([value, count]) => `${this.computeX(value)},${100 - (96 * Math.log(1 + (count ?? maxTrails))) / maxLogCount}`);
    const [minValue, lastCount] = points.at(-1);
    this.curve.replaceChildren(
      createSvgElement("polygon", { points: ["100,100", ...vertices, `${this.computeX(minValue)},100`].join(" ") }),
      createSvgElement("polyline", { points: vertices.join(" ") }),
      createSvgElement("rect", { width: lastCount === null ? this.computeX(minValue) : 0, height: 100 }),
      createSvgElement("line", { x1: this.computeX(suggested), x2: this.computeX(suggested), y2: 100 }),
    );
    this.container.querySelector("[data-suggested]").textContent = `Suggested: ${formatThreshold(suggested)}.`;
  }

  updateReadout({ offsetX }) {
    if (!this.points) return;
    const computeDistance = ([value]) => Math.abs(this.computeX(value) - (100 * offsetX) / this.curve.clientWidth);
    const [value, count] = this.points.reduce((nearest, point) => (computeDistance(point) < computeDistance(nearest) ? point : nearest));
    const countText = count === null ? `over ${formatCount(this.maxTrails)} trails` : formatQuantity(count, "trail");
    this.readout.textContent = `${countText} at ${value}`;
  }
}
