// Elements are built from nodes and text, never from markup, so users' text stays text.

const MAX_ROWS = 1000;

/** Create an element. `tag` may include classes, as in `div.row`. A first plain object sets properties. */
export function h(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes);
  if (children[0]?.constructor === Object) Object.assign(element, children.shift());
  return fill(element, ...children);
}

/** Replace an element's children. Lists are flattened, and false, null and empty text are left out. */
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

export function colorKey(color) {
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

/**
 * Build a table in which case ids are links. `onSelect` is called with the position of a row that the user chooses.
 * With `exact`, numbers are not rounded and the columns' names are shown unchanged.
 */
export function table(columns, rows, { onSelect, exact } = {}) {
  if (!rows.length) return empty("No rows.");
  const numeric = columns.map((_, i) => (rows.some((row) => typeof row[i] === "number") ? ".number" : ""));
  const content = (value, i) => {
    if (value !== null && ["case_id", "nearest_case"].includes(columns[i])) return caseLink(value);
    return exact && typeof value === "number" ? String(value) : cell(value);
  };
  const lines = rows.slice(0, MAX_ROWS).map((row) =>
    h(
      "tr",
      row.map((value, i) => h(`td${numeric[i]}`, [content(value, i)])),
    ),
  );
  if (onSelect) makeSelectable(lines, onSelect);
  const head = h(
    "tr",
    columns.map((name, i) => h(`th${numeric[i]}`, exact ? name : name.replaceAll("_", " "))),
  );
  return h(
    "div",
    h("div.scrolls", h("table", h("thead", head), h("tbody", lines))),
    rows.length > MAX_ROWS && warnings([`Only the first ${MAX_ROWS} of ${rows.length} rows are shown.`]),
  );
}

function makeSelectable(lines, onSelect) {
  for (const [position, line] of lines.entries()) {
    line.className = "selectable";
    line.tabIndex = 0;
    line.onkeydown = (event) => {
      if (event.key === "Enter") line.click();
    };
    line.onclick = () => {
      for (const other of lines) other.ariaSelected = other === line;
      onSelect(position);
    };
  }
}

/** Build a table from these properties of each object. */
export const records = (names, objects, options) =>
  table(
    names,
    objects.map((object) => names.map((name) => object[name])),
    options,
  );

/**
 * Show `message` in an element while `work` runs, and then its result or its error.
 * `work` gets a function that changes the message. Only the element's latest call is shown.
 */
export async function load(element, message, work) {
  const call = Symbol();
  element.latestCall = call;
  const show = (content) => {
    if (element.latestCall === call) fill(element, content);
  };
  const showProgress = (text) => show(h("p.busy", { role: "status" }, text));
  showProgress(message);
  try {
    show(await work(showProgress));
  } catch (error) {
    show(h("p.error", { role: "alert" }, error.message));
  }
}

export function dropZone(title, hint, onFiles) {
  const input = h("input", { type: "file", multiple: true });
  const zone = h("label.drop", h("strong", title), hint, input);
  const choose = (files) => files.length && onFiles([...files]);
  input.onchange = () => {
    choose(input.files);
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
    choose(event.dataTransfer.files);
  };
  return zone;
}
