import { get, post } from "../api.js";
import { downloads, section } from "../document.js";
import { field, form, h, link, load, warnings } from "../dom.js";

export default async function ({ name = "summary" }) {
  const reports = (await get("reports")).filter((own) => own.name !== "case");
  const chosen = reports.find((own) => own.name === name) ?? reports[0];
  const options = reports.map((own) => h("option", { value: own.name, selected: own === chosen }, own.title));
  const choice = h("select", { onchange: () => (location.hash = link("reports", { name: choice.value })) }, options);
  const where = h("input", { placeholder: "diagnosis = 'B-ALL'" });
  const inputs = Object.entries(chosen.parameters).map(([own, value]) => [
    own,
    h("input", { value: value ?? "", size: 10, required: true }),
  ]);
  const order = () => ({
    name: chosen.name,
    where: where.value,
    parameters: Object.fromEntries(inputs.map(([own, input]) => [own, input.value])),
  });
  const result = h("div.stack");
  const run = () =>
    load(result, "Running the report", async () => {
      const report = await post("report", order());
      return [warnings(report.warnings), report.sections.map(section)];
    });
  if (inputs.every(([, input]) => input.value)) run();
  const controls = [
    field("Report", choice),
    inputs.map(([own, input]) => field(own, input)),
    field("Only where (SQL)", where, true),
  ];
  return [
    h("div.row.apart", h("div", h("h1", chosen.title), h("p.soft", chosen.note)), downloads(order, chosen.name)),
    form(run, controls, h("button.main", "Run")),
    result,
  ];
}
