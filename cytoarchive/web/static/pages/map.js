import { get } from "../api.js";
import { COLORS, GREY, card, cell, counted, field, form, h, link, load, select } from "../dom.js";
import { context, pointer, viridis } from "../plot.js";

const [WIDTH, HEIGHT, MARGIN, REACH] = [900, 600, 24, 12];
const SHAPES = [32, 4, 3]; // corners; they repeat the difference between colours
const MOST_GROUPS = 14;

export default async function (query, info) {
  const result = h("div.stack");
  const show = () =>
    load(result, "Loading the map", async () => {
      const asked = { color: color.value, population: population.value, where: where.value };
      history.replaceState(null, "", link("map", asked));
      return (await get("map", asked)).map((index) => drawn(index, color.value));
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

function drawn({ markers, rows }, name) {
  const range = (i) =>
    rows.reduce(([low, high], row) => [Math.min(low, row[i]), Math.max(high, row[i])], [Infinity, -Infinity]);
  const [[left, right], [bottom, top]] = [range(2), range(3)];
  const scale = Math.min((WIDTH - 2 * MARGIN) / (right - left || 1), (HEIGHT - 2 * MARGIN) / (top - bottom || 1));
  const points = rows.map(([sample, id, x, y, value]) => {
    return {
      sample,
      id,
      value,
      x: WIDTH / 2 + (x - (left + right) / 2) * scale,
      y: HEIGHT / 2 - (y - (bottom + top) / 2) * scale,
    };
  });
  const [styleOf, legend] = styles(points, name);
  const [canvas, tip] = [h("canvas", { role: "img", ariaLabel: "Map of samples" }), h("div.tip", { hidden: true })];
  const pen = context(canvas, WIDTH, HEIGHT);
  if (points.length < 4) canvas.style.maxWidth = "360px";
  const radius = Math.min(6, Math.max(1.5, 120 / Math.sqrt(points.length)));
  for (const point of points) mark(pen, point.x, point.y, radius, styleOf(point.value));
  const under = (event) => {
    const [x, y] = pointer(event, WIDTH);
    const away = (point) => Math.hypot(point.x - x, point.y - y);
    const nearest = points.reduce((best, point) => (away(point) < away(best) ? point : best));
    return away(nearest) < REACH ? nearest : null;
  };
  canvas.onpointermove = (event) => {
    const point = under(event);
    [tip.hidden, canvas.style.cursor] = [!point, point ? "pointer" : ""];
    tip.textContent = point && `${point.sample}\n${name}: ${cell(point.value) || "not given"}`;
    Object.assign(tip.style, { left: `${event.offsetX + 12}px`, top: `${event.offsetY + 12}px` });
  };
  canvas.onpointerleave = () => (tip.hidden = true);
  canvas.onclick = (event) => {
    const point = under(event);
    if (point) location.hash = link("case", { id: point.id, sample: point.sample });
  };
  const about = h(
    "p.soft",
    "Alike samples lie together; the axes have no meaning of their own. Click a sample to open its case.",
  );
  return h(
    "div.columns",
    card(`${counted(points.length, "sample")} on ${markers.join(" ")}`, about, h("div.map", canvas, tip)),
    card(name, legend),
  );
}

/** How to draw each value, and the legend: a scale for many numbers, or else the commonest groups. */
function styles(points, name) {
  const counts = new Map();
  for (const { value } of points) if (value !== null) counts.set(String(value), (counts.get(String(value)) ?? 0) + 1);
  const numbers = points
    .map((point) => point.value)
    .filter((value) => typeof value === "number")
    .sort((a, b) => a - b);
  const rest = { color: GREY, corners: SHAPES[0] };
  let styleOf, entries, left;
  if (numbers.length && counts.size > COLORS.length && name !== "cluster") {
    const [low, high] = [numbers[0], numbers.at(-1)];
    styleOf = (value) => (value === null ? rest : { ...rest, color: viridis((value - low) / (high - low)) });
    entries = [1, 0.75, 0.5, 0.25, 0]
      .map((share) => low + share * (high - low))
      .map((value) => [styleOf(value), cell(value)]);
    left = points.length - numbers.length;
  } else {
    const groups = [...counts].sort((a, b) => b[1] - a[1]).slice(0, MOST_GROUPS);
    const known = new Map(
      groups.map(([value], i) => [value, { color: COLORS[i % COLORS.length], corners: SHAPES[i % SHAPES.length] }]),
    );
    styleOf = (value) => (value !== null && known.get(String(value))) || rest;
    entries = groups.map(([value, n]) => [known.get(value), `${value} (${n})`]);
    left = groups.reduce((sum, [, n]) => sum - n, points.length);
  }
  if (left) entries.push([rest, `other or not given (${left})`]);
  return [styleOf, entries.map(([style, text]) => h("p", swatch(style), text))];
}

function swatch(style) {
  const canvas = h("canvas");
  mark(context(canvas, 20, 16), 7, 9, 5.5, style);
  canvas.style.cssText = "display: inline; width: 20px; vertical-align: -2px";
  return canvas;
}

function mark(pen, x, y, radius, { color, corners }) {
  const size = corners > 4 ? radius : 1.25 * radius;
  Object.assign(pen, { fillStyle: color, strokeStyle: "white", lineWidth: radius / 8 });
  pen.beginPath();
  for (let i = 0; i < corners; i++)
    pen.lineTo(x + size * Math.sin((2 * Math.PI * i) / corners), y - size * Math.cos((2 * Math.PI * i) / corners));
  pen.closePath();
  pen.fill();
  pen.stroke();
}
