// A report's sections, and the buttons that download it.
import { download } from "./api.js";
import { card, h, load, table } from "./dom.js";

export const section = ({ title, note, picture, columns, rows }) =>
  card(title, note && h("p.soft", note), picture && h("img", { src: picture, alt: title }), table(columns, rows));

/** `order` gives what to report on. */
export function downloads(order, name) {
  const status = h("div");
  const button = (format) => {
    const save = (own) => download("report", { ...order(), format: own }, `${name}.${own}`);
    const onclick = () =>
      load(status, "Writing", async () => {
        await save(format);
        if (format === "csv") await save("about.csv");
      });
    return h("button", { type: "button", onclick }, format.toUpperCase());
  };
  return h("div", h("div.row.apart", h("span.soft", "Download"), ["html", "xlsx", "csv"].map(button)), status);
}
