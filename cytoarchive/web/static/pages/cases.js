// The list of cases, with a search box.
import { get } from "../api.js";
import { card, counted, empty, field, form, h, link, load, table } from "../dom.js";

export default function ({ text = "", page = 0 }) {
  const result = h("div");
  const show = (n) =>
    load(result, "Searching", async () => {
      history.replaceState(null, "", link("cases", { text: input.value, page: n }));
      const { total, page_size, columns, rows } = await get("cases", { text: input.value, page: n });
      if (!rows.length) return empty(input.value ? "No case has all these words." : "The archive has no cases yet.");
      const pageButton = (label, to) =>
        h("button", { onclick: () => show(to), disabled: to < 0 || to * page_size >= total }, label);
      const pages =
        total > page_size &&
        h("div.row.apart", pageButton("Previous", n - 1), `Page ${n + 1}`, pageButton("Next", n + 1));
      return [h("div.row.apart", h("h2", counted(total, "case")), pages), table(columns, rows)];
    });
  let typingTimer;
  const oninput = () => {
    clearTimeout(typingTimer);
    typingTimer = setTimeout(() => input.isConnected && show(0), 250);
  };
  const input = h("input", {
    type: "search",
    value: text,
    oninput,
    placeholder: "An id, a diagnosis, or any word in the case's columns",
  });
  show(Number(page));
  return [h("h1", "Cases"), form(() => show(0), field("Search", input, true)), card(null, result)];
}
