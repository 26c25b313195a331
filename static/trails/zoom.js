// Zooming and panning an SVG element in a scrollable container: by buttons, Ctrl+wheel, pinch or drag.

const ZOOM_FACTOR = 1.25;
const MIN_SCALE = 0.15;
const MAX_SCALE = 3;

export class ZoomController {
  constructor(container) {
    Object.assign(this, { container, scale: 1 });
    container.addEventListener("wheel", (event) => this.handleWheel(event), { passive: false });
    container.addEventListener("touchstart", ({ touches }) => (this.pinchDistance = computePinchDistance(touches)), { passive: true });
    container.addEventListener("touchmove", (event) => this.handlePinch(event), { passive: false });
    container.addEventListener("pointermove", ({ pointerType, buttons, movementX, movementY }) => {
      if (pointerType === "mouse" && buttons === 1 && this.isDragging) container.scrollBy(-movementX, -movementY);
    });
    container.addEventListener("pointerdown", ({ target }) => (this.isDragging = target !== container)); // excludes the scrollbars
  }

  /** Replaces the content, preserving the scale and the scroll position. */
  setContent({ svg, width, height }) {
    Object.assign(this, { svg, width, height });
    this.applyScale();
    this.container.replaceChildren(svg);
  }

  /** A mirrored tree has its root on the right, so it scrolls from the right. */
  setMirrored(isMirrored) {
    this.container.dir = isMirrored ? "rtl" : "ltr";
  }

  applyScale() {
    this.svg.setAttribute("width", this.width * this.scale);
    this.svg.setAttribute("height", this.height * this.scale);
  }

  /** Zooms to `scale` around the viewport point (`x`, `y`). */
  setScale(scale, x, y) {
    const oldRect = this.svg.getBoundingClientRect();
    const containerRect = this.container.getBoundingClientRect();
    x ??= this.container.dir === "rtl" ? containerRect.right : containerRect.left;
    y ??= containerRect.top;
    this.scale = Math.min(Math.max(scale, MIN_SCALE), MAX_SCALE);
    this.applyScale();
    const newRect = this.svg.getBoundingClientRect();
    const ratio = newRect.width / oldRect.width;
    this.container.scrollBy(newRect.left + (x - oldRect.left) * ratio - x, newRect.top + (y - oldRect.top) * ratio - y);
  }

  zoomIn() {
    this.setScale(this.scale * ZOOM_FACTOR);
  }

  zoomOut() {
    this.setScale(this.scale / ZOOM_FACTOR);
  }

  zoomToFit() {
    const maxHeight = parseFloat(getComputedStyle(this.container).maxHeight);
    this.setScale(Math.min(1, (this.container.clientWidth - 1) / this.width, (maxHeight - 1) / this.height));
  }

  handleWheel(event) {
    if (!event.ctrlKey) return;
    event.preventDefault();
    this.setScale(this.scale * ZOOM_FACTOR ** (-event.deltaY / 100), event.clientX, event.clientY);
  }

  handlePinch(event) {
    const distance = computePinchDistance(event.touches);
    if (!distance || !this.pinchDistance) return;
    if (event.cancelable) event.preventDefault();
    const [first, second] = event.touches;
    this.setScale((this.scale * distance) / this.pinchDistance, (first.clientX + second.clientX) / 2, (first.clientY + second.clientY) / 2);
    this.pinchDistance = distance;
  }
}

function computePinchDistance([first, second]) {
  return second && Math.hypot(first.clientX - second.clientX, first.clientY - second.clientY);
}
