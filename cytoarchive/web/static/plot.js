// Dot plots on a canvas, with axes that the user chooses.
import { h, select } from "./dom.js";

const [SIZE, LEFT, BOTTOM, MARGIN, BINS] = [300, 52, 38, 8, 64];
const VIRIDIS = [
  [68, 1, 84],
  [59, 82, 139],
  [33, 145, 140],
  [94, 201, 98],
  [253, 231, 37],
];

export function viridis(share) {
  const at = Math.min(Math.max(share, 0), 0.999) * (VIRIDIS.length - 1);
  const [low, high] = VIRIDIS.slice(Math.floor(at));
  return `rgb(${low.map((value, i) => Math.round(value + (high[i] - value) * (at % 1)))})`;
}

/** A context that draws in `width` by `height` units, sharp on any screen. */
export function context(canvas, width, height) {
  const sharpness = Math.max(2, devicePixelRatio);
  Object.assign(canvas, { width: width * sharpness, height: height * sharpness });
  const pen = canvas.getContext("2d");
  pen.scale(sharpness, sharpness);
  pen.font = "11px system-ui, sans-serif";
  return pen;
}

export function pointer(event, width) {
  const box = event.currentTarget.getBoundingClientRect();
  return [event.clientX - box.left, event.clientY - box.top].map((value) => (value * width) / box.width);
}

export const axisOf = (dots, name) =>
  dots.axes.find((axis) => [axis.name, axis.marker].some((own) => own?.toLowerCase() === name.toLowerCase()));

/** A function from a channel's name to its values, for all the dots or one population's. */
export function columns(dots, population) {
  const packed = atob(population ? dots.populations[population] : dots.values);
  const values = new Float32Array(Uint8Array.from(packed, (letter) => letter.charCodeAt(0)).buffer);
  const n = values.length / dots.axes.length;
  return (name) => {
    const i = dots.axes.indexOf(axisOf(dots, name));
    return i < 0 ? [] : values.subarray(i * n, (i + 1) * n);
  };
}

/** CD45 against side scatter, then the other markers in their order, and scatter last. */
export function paired(markers) {
  const first = markers.includes("CD45") && markers.includes("SSC") ? ["CD45", "SSC"] : [];
  const rest = markers.filter((name) => !first.includes(name));
  const order = [
    ...first,
    ...rest.filter((name) => !/^[FS]SC$/.test(name)),
    ...rest.filter((name) => /^[FS]SC$/.test(name)),
  ];
  if (order.length % 2) order.push(first.length && order.at(-1) === "FSC" ? "SSC" : order[0]);
  return order.flatMap((name, i) => (i % 2 ? [] : [[name, order[i + 1]]]));
}

export class Plot {
  /** `layers` gives a list of { column, color }; one without a colour shows its density. Unless `mingled`, the last is on top. */
  constructor(dots, pair, names, layers, mingled = false) {
    Object.assign(this, { dots, layers, mingled, corners: [] });
    this.canvas = h("canvas", { role: "img" });
    const changed = () => this.onAxes();
    this.choices = pair.map((name, i) =>
      select(names, axisOf(dots, name).name, { onchange: changed, ariaLabel: `${"xy"[i]} axis` }),
    );
    this.element = h("figure", this.canvas, h("div.row", "x", this.choices[0], "y", this.choices[1]));
    this.draw();
  }

  get names() {
    return this.choices.map((choice) => choice.value);
  }

  onAxes() {
    this.corners = [];
    this.draw();
  }

  /** The values under the pointer. */
  valuesAt(event) {
    const [x, y] = pointer(event, SIZE);
    const shares = [(x - LEFT) / (SIZE - LEFT - MARGIN), (SIZE - BOTTOM - y) / (SIZE - BOTTOM - MARGIN)];
    return this.names.map((name, i) => {
      const { low, high } = axisOf(this.dots, name);
      return low + (high - low) * shares[i];
    });
  }

  draw() {
    const pen = context(this.canvas, SIZE, SIZE);
    const [xAxis, yAxis] = this.names.map((name) => axisOf(this.dots, name));
    const share = (axis, value) => Math.min(Math.max((value - axis.low) / (axis.high - axis.low), 0), 0.999);
    const toX = (value) => LEFT + share(xAxis, value) * (SIZE - LEFT - MARGIN);
    const toY = (value) => SIZE - BOTTOM - share(yAxis, value) * (SIZE - BOTTOM - MARGIN);
    this.canvas.ariaLabel = `${yAxis.name} against ${xAxis.name}`;
    const layers = this.layers().map(({ column, color, size = 1.3 }) => {
      const [xs, ys] = [xAxis, yAxis].map((axis) => column(axis.marker ?? axis.name));
      const bin = (i) => Math.floor(share(xAxis, xs[i]) * BINS) * BINS + Math.floor(share(yAxis, ys[i]) * BINS);
      const shades = color ? null : density(xs.length, bin);
      const dot = (i) => {
        pen.globalAlpha = color ? 0.55 : 1;
        pen.fillStyle = color ?? shades[bin(i)];
        pen.fillRect(toX(xs[i]) - size / 2, toY(ys[i]) - size / 2, size, size);
      };
      return { n: xs.length, dot };
    });
    const rounds = this.mingled ? 50 : 1;
    for (let round = 0; round < rounds; round++) {
      for (const { n, dot } of layers) for (let i = round; i < n; i += rounds) dot(i);
    }
    pen.globalAlpha = 1;
    frame(pen, xAxis, yAxis, toX, toY);
    outline(
      pen,
      this.corners.map(([x, y]) => [toX(x), toY(y)]),
    );
  }
}

function density(n, bin) {
  const counts = new Float32Array(BINS * BINS);
  for (let i = 0; i < n; i++) counts[bin(i)]++;
  const around = (i) => [-1, 1, -BINS, BINS].reduce((sum, step) => sum + (counts[i + step] ?? 0), 2 * counts[i]);
  const smooth = counts.map((_, i) => Math.log1p(around(i) / 6));
  const most = Math.max(...smooth);
  return Array.from(smooth, (value) => viridis(value / most));
}

function frame(pen, xAxis, yAxis, toX, toY) {
  const floor = SIZE - BOTTOM;
  Object.assign(pen, { strokeStyle: "#8994A1", fillStyle: "#55606E", textAlign: "center", textBaseline: "middle" });
  pen.strokeRect(LEFT, MARGIN, SIZE - LEFT - MARGIN, floor - MARGIN);
  for (const [value, label] of xAxis.ticks) {
    pen.fillRect(toX(value) - 0.5, floor, 1, 4);
    pen.fillText(label, Math.min(toX(value), SIZE - 14), floor + 12);
  }
  pen.textAlign = "right";
  for (const [value, label] of yAxis.ticks) {
    pen.fillRect(LEFT - 4, toY(value) - 0.5, 4, 1);
    pen.fillText(label, LEFT - 5, toY(value));
  }
  Object.assign(pen, { fillStyle: "#1B2430", textAlign: "center", font: "600 12px system-ui, sans-serif" });
  pen.fillText(xAxis.name, (LEFT + SIZE - MARGIN) / 2, SIZE - 9);
  pen.rotate(-Math.PI / 2);
  pen.fillText(yAxis.name, -(floor + MARGIN) / 2, 7);
  pen.rotate(Math.PI / 2);
}

function outline(pen, corners) {
  Object.assign(pen, { strokeStyle: "#D55E00", fillStyle: "#D55E0022", lineWidth: 1.5 });
  pen.beginPath();
  for (const corner of corners) pen.lineTo(...corner);
  pen.closePath();
  pen.fill("evenodd");
  pen.stroke();
  for (const [x, y] of corners) pen.strokeRect(x - 2, y - 2, 4, 4);
}
