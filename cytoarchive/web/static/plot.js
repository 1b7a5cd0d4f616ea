// Dot plots on a canvas, with axes that the user chooses.
// The service sends events that are already scaled, with each axis's limits and ticks.
import { h, select } from "./dom.js";

const SIZE = 300;
const LEFT = 52;
const BOTTOM = 38;
const MARGIN = 8;
const DENSITY_BINS = 64;
const INTERLEAVED_PASSES = 50;
// These five colours of the viridis scale run from low density to high.
const DENSITY_COLORS = [
  [68, 1, 84],
  [59, 82, 139],
  [33, 145, 140],
  [94, 201, 98],
  [253, 231, 37],
];

/** Return a context that draws in `width` by `height` units and is sharp on any screen. */
export function drawingContext(canvas, width, height) {
  const pixelsPerUnit = Math.max(2, devicePixelRatio);
  Object.assign(canvas, { width: width * pixelsPerUnit, height: height * pixelsPerUnit });
  const context = canvas.getContext("2d");
  context.scale(pixelsPerUnit, pixelsPerUnit);
  context.font = "11px system-ui, sans-serif";
  return context;
}

/** Return the pointer's position on a canvas that is `width` units wide. */
export function pointerPosition(event, width) {
  const box = event.currentTarget.getBoundingClientRect();
  return [event.clientX - box.left, event.clientY - box.top].map((value) => (value * width) / box.width);
}

/** Find an axis by its channel's name or by its marker. */
export const axisOf = (dots, name) =>
  dots.axes.find((axis) => [axis.name, axis.marker].some((known) => known?.toLowerCase() === name.toLowerCase()));

/** Return a function from a channel's name to its values, for all events or for one population. */
export function channelValues(dots, population) {
  const bytes = atob(population ? dots.populations[population] : dots.values);
  const values = new Float32Array(Uint8Array.from(bytes, (byte) => byte.charCodeAt(0)).buffer);
  const eventCount = values.length / dots.axes.length;
  return (name) => {
    const i = dots.axes.indexOf(axisOf(dots, name));
    return i < 0 ? [] : values.subarray(i * eventCount, (i + 1) * eventCount);
  };
}

export class Plot {
  /**
   * `pair` names the first axes, and `choices` the channels that the user can change them to.
   * `layers` returns a list of { valuesOf, color, size }. A layer without a colour is shaded by density.
   * The last layer is on top, unless `interleaved` is set, which keeps all layers equally visible.
   */
  constructor({ dots, pair, choices, layers, interleaved = false }) {
    Object.assign(this, { dots, layers, interleaved, corners: [] });
    this.canvas = h("canvas", { role: "img" });
    this.axisMenus = pair.map((name, i) =>
      select(choices, axisOf(dots, name).name, { onchange: () => this.clearGate(), ariaLabel: `${"xy"[i]} axis` }),
    );
    this.element = h("figure", this.canvas, h("div.row", "x", this.axisMenus[0], "y", this.axisMenus[1]));
    this.draw();
  }

  get channels() {
    return this.axisMenus.map((menu) => menu.value);
  }

  clearGate() {
    this.corners = [];
    this.draw();
  }

  /** Show a polygon on its two channels. Return false if the tube lacks one of them. */
  showGate(channels, corners) {
    const axes = channels.map((name) => axisOf(this.dots, name));
    if (!axes.every(Boolean)) return false;
    for (const [i, axis] of axes.entries()) this.axisMenus[i].value = axis.name;
    this.corners = corners;
    this.draw();
    return true;
  }

  /** Return the two channels' values under the pointer. */
  valuesAt(event) {
    const [x, y] = pointerPosition(event, SIZE);
    const shares = [(x - LEFT) / (SIZE - LEFT - MARGIN), (SIZE - BOTTOM - y) / (SIZE - BOTTOM - MARGIN)];
    return this.channels.map((name, i) => {
      const { low, high } = axisOf(this.dots, name);
      return low + (high - low) * shares[i];
    });
  }

  draw() {
    const context = drawingContext(this.canvas, SIZE, SIZE);
    const [xAxis, yAxis] = this.channels.map((name) => axisOf(this.dots, name));
    const toX = (value) => LEFT + shareOfAxis(xAxis, value) * (SIZE - LEFT - MARGIN);
    const toY = (value) => SIZE - BOTTOM - shareOfAxis(yAxis, value) * (SIZE - BOTTOM - MARGIN);
    this.canvas.ariaLabel = `${yAxis.name} against ${xAxis.name}`;
    const layers = this.layers().map(({ valuesOf, color, size = 1.3 }) => {
      const [xs, ys] = [xAxis, yAxis].map((axis) => valuesOf(axis.marker ?? axis.name));
      const binOf = (i) => binOnAxis(xAxis, xs[i]) * DENSITY_BINS + binOnAxis(yAxis, ys[i]);
      const shades = color ? null : densityShades(xs.length, binOf);
      const drawDot = (i) => {
        context.globalAlpha = color ? 0.55 : 1;
        context.fillStyle = color ?? shades[binOf(i)];
        context.fillRect(toX(xs[i]) - size / 2, toY(ys[i]) - size / 2, size, size);
      };
      return { count: xs.length, drawDot };
    });
    const passes = this.interleaved ? INTERLEAVED_PASSES : 1;
    for (let pass = 0; pass < passes; pass++) {
      for (const { count, drawDot } of layers) {
        for (let i = pass; i < count; i += passes) drawDot(i);
      }
    }
    context.globalAlpha = 1;
    drawAxes(context, xAxis, yAxis, toX, toY);
    const corners = this.corners.map(([x, y]) => [toX(x), toY(y)]);
    drawGate(context, corners);
  }
}

/** A value beyond the axis's limits is drawn at its edge. */
const shareOfAxis = (axis, value) => Math.min(Math.max((value - axis.low) / (axis.high - axis.low), 0), 0.999);
const binOnAxis = (axis, value) => Math.floor(shareOfAxis(axis, value) * DENSITY_BINS);

/** Return a colour for each bin, from the number of events in it and in the four bins around it. */
function densityShades(eventCount, binOf) {
  const counts = new Float32Array(DENSITY_BINS * DENSITY_BINS);
  for (let i = 0; i < eventCount; i++) counts[binOf(i)]++;
  const steps = [0, 0, -1, 1, -DENSITY_BINS, DENSITY_BINS];
  const localMean = (bin) => steps.reduce((sum, step) => sum + (counts[bin + step] ?? 0), 0) / steps.length;
  const densities = counts.map((_, bin) => Math.log1p(localMean(bin)));
  const highest = Math.max(...densities) || 1;
  return Array.from(densities, (density) => densityColor(density / highest));
}

function densityColor(share) {
  const position = Math.min(share, 0.999) * (DENSITY_COLORS.length - 1);
  const [low, high] = DENSITY_COLORS.slice(Math.floor(position));
  return `rgb(${low.map((value, i) => Math.round(value + (high[i] - value) * (position % 1)))})`;
}

function drawAxes(context, xAxis, yAxis, toX, toY) {
  const baseline = SIZE - BOTTOM;
  Object.assign(context, { strokeStyle: "#8994A1", fillStyle: "#55606E", textAlign: "center", textBaseline: "middle" });
  context.strokeRect(LEFT, MARGIN, SIZE - LEFT - MARGIN, baseline - MARGIN);
  for (const [value, label] of xAxis.ticks) {
    context.fillRect(toX(value) - 0.5, baseline, 1, 4);
    context.fillText(label, Math.min(toX(value), SIZE - 14), baseline + 12);
  }
  context.textAlign = "right";
  for (const [value, label] of yAxis.ticks) {
    context.fillRect(LEFT - 4, toY(value) - 0.5, 4, 1);
    context.fillText(label, LEFT - 5, toY(value));
  }
  Object.assign(context, { fillStyle: "#1B2430", textAlign: "center", font: "600 12px system-ui, sans-serif" });
  context.fillText(xAxis.name, (LEFT + SIZE - MARGIN) / 2, SIZE - 9);
  context.rotate(-Math.PI / 2);
  context.fillText(yAxis.name, -(baseline + MARGIN) / 2, 7);
  context.rotate(Math.PI / 2);
}

function drawGate(context, corners) {
  Object.assign(context, { strokeStyle: "#D55E00", fillStyle: "#D55E0022", lineWidth: 1.5 });
  context.beginPath();
  for (const corner of corners) context.lineTo(...corner);
  context.closePath();
  context.fill("evenodd");
  context.stroke();
  for (const [x, y] of corners) context.strokeRect(x - 2, y - 2, 4, 4);
}
