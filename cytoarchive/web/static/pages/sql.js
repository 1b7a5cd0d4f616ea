// Run a query, beside the list of views and their columns.
import { download, get, post } from "../api.js";
import { card, counted, empty, h, load, table } from "../dom.js";

// The query is kept while the user visits other pages.
let query = "select diagnosis, count(*) as cases\nfrom case_cohort\ngroup by 1 order by 2 desc";

export default async function () {
  const [result, status] = [h("div", empty("Queries can only read. Ctrl+Enter runs one.")), h("div")];
  const run = () =>
    load(result, "Running", async () => {
      const { columns, rows } = await post("sql", { query, format: "table" });
      return [h("h2", counted(rows.length, "row")), table(columns, rows, { exact: true })];
    });
  const save = () => load(status, "Writing", () => download("sql", { query, format: "csv" }, "query.csv"));
  const editor = h("textarea", {
    value: query,
    spellcheck: false,
    ariaLabel: "Query",
  });
  editor.oninput = () => {
    query = editor.value;
  };
  editor.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) run();
  };
  const insert = (name) => {
    const text = /^[a-z_]\w*$/i.test(name) ? name : `"${name.replaceAll('"', '""')}"`;
    editor.setRangeText(text, editor.selectionStart, editor.selectionEnd, "end");
    editor.focus();
    query = editor.value;
  };
  const column = ([name, type]) => [
    h("dt", h("button.plain", { onclick: () => insert(name) }, name)),
    h("dd.soft", type.toLowerCase()),
  ];
  const views = Object.entries(await get("schema")).map(([view, columns]) =>
    h("details", h("summary", view), h("dl", Object.entries(columns).map(column))),
  );
  const buttons = h(
    "div.row",
    h("button.main", { onclick: run }, "Run"),
    h("button", { onclick: save }, "Download CSV"),
  );
  return [
    h("h1", "SQL"),
    h("div.columns", h("div.stack", card(null, editor, buttons, status), card(null, result)), card("Views", views)),
  ];
}
