// Search for samples by phenotype.
import { get } from "../api.js";
import { card, counted, empty, field, form, h, link, load, records, warnings } from "../dom.js";

const COLUMNS = ["case_id", "sample_id", "diagnosis", "percent", "count", "denominator", "denominator_count"];

export default function (query, info) {
  const inputs = {
    phenotype: h("input", { value: query.phenotype ?? "", required: true, placeholder: "CD19+ CD10+ CD45dim" }),
    of: h("input", { value: query.of ?? "", placeholder: "all events" }),
    min_percent: h("input", { value: query.min_percent ?? 1, type: "number", min: 0, max: 100, step: "any" }),
  };
  const markers = [...new Set(info.panels.flatMap((panel) => panel.markers))];
  const result = h(
    "div.stack",
    card(
      null,
      empty(
        "After each marker write +, -, dim, bright, low, or a bound such as >500.",
        h("br"),
        `Markers here: ${markers.join(", ")}`,
      ),
    ),
  );
  const search = () =>
    load(result, "Counting events", async () => {
      const options = Object.fromEntries(Object.entries(inputs).map(([name, input]) => [name, input.value]));
      history.replaceState(null, "", link("find", options));
      const { hits, below, not_measured, warnings: messages } = await get("find", options);
      const gates = [...new Set([...hits, ...below].map((hit) => hit.gate))];
      const collapsed = (title, rows, names) =>
        rows.length > 0 &&
        card(null, h("details", h("summary", `${title}: ${counted(rows.length, "sample")}`), records(names, rows)));
      return [
        warnings(messages),
        card(
          `${hits.length} of ${counted(hits.length + below.length, "sample")}`,
          hits.length ? records(COLUMNS, hits) : empty("No sample reaches this percentage."),
        ),
        collapsed("Below the limit", below, COLUMNS),
        collapsed("Not measured", not_measured, [...COLUMNS.slice(0, 3), "reason"]),
        gates.length > 0 &&
          card(
            "Thresholds used",
            gates.map((gate) => h("p", h("code", gate))),
          ),
      ];
    });
  if (query.phenotype) search();
  const controls = [
    field("Phenotype", inputs.phenotype, true),
    field("As a percentage of", inputs.of),
    field("At least (%)", inputs.min_percent),
  ];
  return [h("h1", "Search by phenotype"), form(search, controls, h("button.main", "Find")), result];
}
