// One case: its plots, the tables of its report, and its nearest cases.
import { get, post } from "../api.js";
import { downloads, section } from "../document.js";
import { card, field, h, link, load, select, warnings } from "../dom.js";
import { showMatches } from "../matches.js";
import { showTube } from "../tube.js";

// Saving a gate loads the page again. Its warnings are kept here until then, and are shown once.
let gateWarnings = [];

export default async function ({ id, population = "all", sample }, info) {
  // The page searches separately below, in the population that the user chooses.
  const report = await post("report", { case: id, neighbors: false });
  const [details, tubes, ...otherSections] = report.sections;
  const sampleIds = tubes.rows.map(([sampleId]) => sampleId);
  const hasTubes = sampleIds.length > 0;
  const fields = details.rows.map(([name, value]) => [h("dt", name), h("dd", value)]);
  return [
    heading(id, Object.fromEntries(details.rows)),
    warnings([...gateWarnings.splice(0), ...report.warnings, ...qualityWarnings(tubes)]),
    hasTubes && eventsCard(id, sampleIds, sample, info.may_write),
    h("div.columns", h("div.stack", [tubes, ...otherSections].map(section)), card("Details", h("dl", fields))),
    hasTubes && similarCases(id, population, info.populations),
  ];
}

function heading(id, { diagnosis, patient_id }) {
  const patient = h("a", { href: link("cases", { text: patient_id }) }, `patient ${patient_id}`);
  return h(
    "div.row.apart",
    h("div", h("h1", `Case ${id}`), h("p.soft", `${diagnosis ?? "No diagnosis"} · `, patient)),
    downloads(() => ({ case: id }), `case ${id}`),
  );
}

function qualityWarnings({ columns, rows }) {
  const flags = columns.indexOf("quality_flags");
  return rows
    .filter((row) => row[flags].length)
    .map((row) => `${row[0]}: ${row[flags].join(", ").replaceAll("_", " ")}`);
}

function eventsCard(id, sampleIds, chosenSample, mayWrite) {
  const plots = h("div");
  const onGateSaved = (name, newWarnings) => {
    gateWarnings = newWarnings;
    // The time changes the address, so the page also loads again after a gate is redrawn.
    location.hash = link("case", { id, population: name, sample: menu.value, at: Date.now() });
  };
  const plot = () => load(plots, "Loading events", () => showTube(menu.value, mayWrite, onGateSaved));
  const menu = select(sampleIds, chosenSample, { onchange: plot });
  plot();
  return card(null, h("div.row.apart", h("h2", "Events"), sampleIds.length > 1 && field("Tube", menu)), plots);
}

function similarCases(id, population, populations) {
  const result = h("div.stack");
  const search = () =>
    load(result, "Searching", async () => {
      const query = { id, case: true, population: menu.value, display: true };
      return showMatches(await get("similar", query), query.population);
    });
  const chosen = populations.find((name) => name.toLowerCase() === population.toLowerCase()) ?? "all";
  const menu = select(populations, chosen, { onchange: search });
  const findLink =
    population !== "all" &&
    h("a", { href: link("find", { phenotype: `${population}+` }) }, `Samples that have ${population}`);
  search();
  return [
    h("div.row.apart", h("h1", "Similar cases"), h("div.row", findLink, field("Search in population", menu))),
    result,
  ];
}
