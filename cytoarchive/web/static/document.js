// A report's sections, and the buttons that download the report.
import { download } from "./api.js";
import { card, empty, h, load, table } from "./dom.js";

export const section = ({ title, note, picture, columns, rows, why_empty }) =>
  card(
    title,
    note && h("p.soft", note),
    picture && h("img", { src: picture, alt: title }),
    why_empty ? empty(why_empty) : table(columns, rows),
  );

/** `request` returns the body of the report's request. `name` is the file's name, without an extension. */
export function downloads(request, name) {
  const status = h("div");
  const save = (format) => download("report", { ...request(), format }, `${name}.${format}`);
  const button = (format) => {
    const onclick = () =>
      load(status, "Writing", async () => {
        await save(format);
        if (format === "csv") await save("about.csv");
      });
    return h("button", { type: "button", onclick }, format.toUpperCase());
  };
  return h("div", h("div.row.apart", h("span.soft", "Download"), ["html", "xlsx", "csv"].map(button)), status);
}
