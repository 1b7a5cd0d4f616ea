// Elements are built from nodes and text, never from markup, so users' text stays text.

export const COLORS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"];
export const GREY = "#A9B2BD";
const MOST_ROWS = 1000;

/** `tag` may carry classes, as in `div.row`. Properties are optional. */
export function h(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes);
  if (children[0]?.constructor === Object) Object.assign(element, children.shift());
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(3).filter((child) => child || child === 0));
  return element;
}

export const card = (title, ...children) => h("section.card", title && h("h2", title), children);
export const field = (name, control, grows) => h(grows ? "label.grow" : "label", name, control);
export const empty = (...text) => h("p.empty", text);
export const warnings = (texts) => texts.map((text) => h("p.warning", text));
export const link = (page, query) => `#/${page}?${new URLSearchParams(query)}`;
export const caseLink = (id) => h("a", { href: link("case", { id }) }, id);
export const counted = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

export function key(color) {
  const dot = h("span.key");
  dot.style.background = color;
  return dot;
}

export function select(values, chosen, properties = {}) {
  const options = values.map((value) => h("option", { value, selected: value === chosen }, value));
  return h("select", properties, options);
}

export function form(submit, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    submit();
  };
  return h("form.row", { onsubmit }, children);
}

export function cell(value) {
  if (value === null || value === undefined) return "";
  if (value instanceof Node) return value;
  if (Array.isArray(value)) return value.map(cell).join(", ");
  if (typeof value === "object") return JSON.stringify(value);
  if (typeof value !== "number" || Number.isInteger(value)) return String(value);
  return Math.abs(value) >= 1e4 ? value.toFixed(0) : String(Number(value.toPrecision(4)));
}

/** Cases' ids become links. With `pick`, a row can be chosen. */
export function table(columns, rows, { pick, exact } = {}) {
  if (!rows.length) return empty("No rows.");
  const numeric = columns.map((_, i) => (rows.some((row) => typeof row[i] === "number") ? ".number" : ""));
  const shown = (value, i) => {
    if (value !== null && ["case_id", "nearest_case"].includes(columns[i])) return caseLink(value);
    return exact && typeof value === "number" ? String(value) : cell(value);
  };
  const lines = rows.slice(0, MOST_ROWS).map((row) =>
    h(
      "tr",
      row.map((value, i) => h(`td${numeric[i]}`, [shown(value, i)])),
    ),
  );
  for (const [n, line] of pick ? lines.entries() : []) {
    line.className = "picks";
    line.tabIndex = 0;
    line.onkeydown = (event) => event.key === "Enter" && line.click();
    line.onclick = () => {
      for (const other of lines) other.ariaSelected = other === line;
      pick(n);
    };
  }
  const head = h(
    "tr",
    columns.map((name, i) => h(`th${numeric[i]}`, exact ? name : name.replaceAll("_", " "))),
  );
  return h(
    "div",
    h("div.scrolls", h("table", h("thead", head), h("tbody", lines))),
    rows.length > MOST_ROWS && warnings([`Only the first ${MOST_ROWS} of ${rows.length} rows are shown.`]),
  );
}

export const records = (names, objects, options) =>
  table(
    names,
    objects.map((own) => names.map((name) => own[name])),
    options,
  );

/** Show that `work` is going on, then its result or its error. A later call overrules an earlier. */
export async function load(element, doing, work) {
  const turn = (element.turn = Symbol());
  const say = (step) => element.turn === turn && fill(element, h("p.busy", { role: "status" }, step));
  say(doing);
  let result;
  try {
    result = await work(say);
  } catch (error) {
    result = h("p.error", { role: "alert" }, error.message);
  }
  if (element.turn === turn) fill(element, result);
}

export function dropZone(title, hint, take) {
  const input = h("input", { type: "file", multiple: true });
  const zone = h("label.drop", h("strong", title), hint, input);
  const taken = (files) => files.length && take([...files]);
  input.onchange = () => {
    taken(input.files);
    input.value = "";
  };
  zone.ondragover = (event) => {
    event.preventDefault();
    zone.classList.add("over");
  };
  zone.ondragleave = () => zone.classList.remove("over");
  zone.ondrop = (event) => {
    event.preventDefault();
    zone.classList.remove("over");
    taken(event.dataTransfer.files);
  };
  return zone;
}
