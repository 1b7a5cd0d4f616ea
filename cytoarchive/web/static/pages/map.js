// The FINE map. The service chooses each sample's symbol and writes the legend.
import { get } from "../api.js";
import { card, cell, counted, field, form, h, link, load, select } from "../dom.js";
import { drawingContext, pointerPosition } from "../plot.js";

const WIDTH = 900;
const HEIGHT = 600;
const MARGIN = 24;
const HOVER_DISTANCE = 12;
// Each shape is a regular polygon. Its first corner is at the top, turned clockwise by `rotation` degrees.
const SHAPES = {
  circle: { corners: 32, rotation: 0, size: 1 },
  square: { corners: 4, rotation: 45, size: 1.25 },
  diamond: { corners: 4, rotation: 0, size: 1.25 },
  triangle: { corners: 3, rotation: 0, size: 1.35 },
  "inverted triangle": { corners: 3, rotation: 180, size: 1.35 },
};
const HELP = "Similar samples lie close together. The axes have no meaning. Click a sample to open its case.";

export default async function (query, info) {
  const result = h("div.stack");
  const show = () =>
    load(result, "Loading the map", async () => {
      const options = { color: color.value, population: population.value, where: where.value };
      history.replaceState(null, "", link("map", options));
      return (await get("map", options)).map((index) => mapOfIndex(index, options.color));
    });
  const columns = Object.keys((await get("schema")).cohort);
  const color = select([...new Set(["diagnosis", "cluster", ...columns])], query.color, { onchange: show });
  const population = select(info.populations, query.population ?? "all", { onchange: show });
  const where = h("input", { value: query.where ?? "", placeholder: "collected >= '2024-01-01'" });
  show();
  return [
    h("h1", "Map"),
    form(
      show,
      field("Colour by", color),
      field("Population", population),
      field("Only where (SQL)", where, true),
      h("button", "Apply"),
    ),
    result,
  ];
}

function mapOfIndex({ markers, rows, symbols, legend }, column) {
  const points = fittedToCanvas(rows.map(([sample, caseId, x, y, value]) => ({ sample, caseId, x, y, value })));
  const canvas = h("canvas", { role: "img", ariaLabel: "Map of samples" });
  const context = drawingContext(canvas, WIDTH, HEIGHT);
  if (points.length < 4) canvas.style.maxWidth = "360px";
  const radius = Math.min(6, Math.max(1.5, 120 / Math.sqrt(points.length)));
  for (const [i, { x, y }] of points.entries()) drawSymbol(context, x, y, radius, symbols[i]);
  const tooltip = followPointer(canvas, points, column);
  const title = `${counted(points.length, "sample")} on ${markers.join(" ")}`;
  return h(
    "div.columns",
    card(title, h("p.soft", HELP), h("div.map", canvas, tooltip)),
    card(column, legend.map(legendEntry)),
  );
}

/** Move and scale the points to fill the canvas, with the same scale on both axes. */
function fittedToCanvas(points) {
  const extent = (axis) =>
    points.reduce(
      ([low, high], point) => [Math.min(low, point[axis]), Math.max(high, point[axis])],
      [Infinity, -Infinity],
    );
  const [left, right] = extent("x");
  const [bottom, top] = extent("y");
  const scale = Math.min((WIDTH - 2 * MARGIN) / (right - left || 1), (HEIGHT - 2 * MARGIN) / (top - bottom || 1));
  return points.map((point) => ({
    ...point,
    x: WIDTH / 2 + (point.x - (left + right) / 2) * scale,
    y: HEIGHT / 2 - (point.y - (bottom + top) / 2) * scale,
  }));
}

/** Open a sample's case when it is clicked. Return the tooltip that names the sample under the pointer. */
function followPointer(canvas, points, column) {
  const tooltip = h("div.tip", { hidden: true });
  const pointAt = (event) => {
    const [x, y] = pointerPosition(event, WIDTH);
    const distance = (point) => Math.hypot(point.x - x, point.y - y);
    const nearest = points.reduce((best, point) => (distance(point) < distance(best) ? point : best));
    return distance(nearest) < HOVER_DISTANCE ? nearest : null;
  };
  canvas.onpointermove = (event) => {
    const point = pointAt(event);
    canvas.style.cursor = point ? "pointer" : "";
    tooltip.hidden = !point;
    tooltip.textContent = point && `${point.sample}\n${column}: ${cell(point.value) || "not given"}`;
    Object.assign(tooltip.style, { left: `${event.offsetX + 12}px`, top: `${event.offsetY + 12}px` });
  };
  canvas.onpointerleave = () => {
    tooltip.hidden = true;
  };
  canvas.onclick = (event) => {
    const point = pointAt(event);
    if (point) location.hash = link("case", { id: point.caseId, sample: point.sample });
  };
  return tooltip;
}

function legendEntry({ label, symbol }) {
  const canvas = h("canvas.symbol");
  drawSymbol(drawingContext(canvas, 20, 16), 8, 8, 5.5, symbol);
  return h("p", canvas, label);
}

function drawSymbol(context, x, y, radius, { color, shape }) {
  const { corners, rotation, size } = SHAPES[shape];
  Object.assign(context, { fillStyle: color, strokeStyle: "white", lineWidth: radius / 8 });
  context.beginPath();
  for (let corner = 0; corner < corners; corner++) {
    const angle = 2 * Math.PI * (corner / corners + rotation / 360);
    context.lineTo(x + size * radius * Math.sin(angle), y - size * radius * Math.cos(angle));
  }
  context.closePath();
  context.fill();
  context.stroke();
}
