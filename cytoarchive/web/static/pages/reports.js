// Choose a report, run it and download it.
import { get, post } from "../api.js";
import { downloads, section } from "../document.js";
import { field, form, h, link, load, warnings } from "../dom.js";

export default async function ({ name = "summary" }) {
  const reports = (await get("reports")).filter((report) => report.name !== "case");
  const chosen = reports.find((report) => report.name === name) ?? reports[0];
  const options = reports.map((report) =>
    h("option", { value: report.name, selected: report === chosen }, report.title),
  );
  const choice = h("select", options);
  choice.onchange = () => {
    location.hash = link("reports", { name: choice.value });
  };
  const where = h("input", { placeholder: "diagnosis = 'B-ALL'" });
  const inputs = Object.entries(chosen.parameters).map(([parameter, value]) => [
    parameter,
    h("input", { value: value ?? "", size: 10, required: true }),
  ]);
  const request = () => ({
    name: chosen.name,
    where: where.value,
    parameters: Object.fromEntries(inputs.map(([parameter, input]) => [parameter, input.value])),
  });
  const result = h("div.stack");
  const run = () =>
    load(result, "Running the report", async () => {
      const report = await post("report", request());
      return [warnings(report.warnings), report.sections.map(section)];
    });
  if (inputs.every(([, input]) => input.value)) run();
  const controls = [
    field("Report", choice),
    inputs.map(([parameter, input]) => field(parameter, input)),
    field("Only where (SQL)", where, true),
  ];
  return [
    h("div.row.apart", h("div", h("h1", chosen.title), h("p.soft", chosen.note)), downloads(request, chosen.name)),
    form(run, controls, h("button.main", "Run")),
    result,
  ];
}
