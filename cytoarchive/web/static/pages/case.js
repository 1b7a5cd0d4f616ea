import { get, post } from "../api.js";
import { downloads, section } from "../document.js";
import { card, field, h, link, load, select, warnings } from "../dom.js";
import { showMatches } from "../matches.js";
import { showTube } from "../tube.js";

const SHOWN_LIVE = ["Nearest cases", "Probable diagnoses"];
let notices = []; // of the gate that was saved last

export default async function ({ id, population = "all", sample }, info) {
  const order = { case: id };
  const [details, tubes, ...others] = (await post("report", order)).sections;
  const about = Object.fromEntries(details.rows);
  const ids = tubes.rows.map((row) => row[0]);
  const flagged = tubes.rows
    .filter((row) => row.at(-1).length)
    .map((row) => `${row[0]}: ${row.at(-1).join(", ").replaceAll("_", " ")}`);
  const [plots, nearest] = [h("div"), h("div.stack")];
  const saved = (name, warned) => {
    notices = warned;
    location.hash = link("case", { id, population: name, sample: tube.value, at: Date.now() });
  };
  const plot = () => load(plots, "Loading events", () => showTube(tube.value, info.may_write, saved));
  const search = () =>
    load(nearest, "Searching", async () =>
      showMatches(await get("similar", { id, case: true, population: within.value }), within.value),
    );
  const tube = select(ids, sample, { onchange: plot });
  const within = select(
    info.populations,
    info.populations.find((name) => name.toLowerCase() === population.toLowerCase()) ?? "all",
    { onchange: search },
  );
  if (ids.length) {
    plot();
    search();
  }
  const having =
    population !== "all" &&
    h("a", { href: link("find", { phenotype: `${population}+` }) }, `Samples that have ${population}`);
  const sameOwner = h("a", { href: link("cases", { text: about.patient_id }) }, `patient ${about.patient_id}`);
  return [
    h(
      "div.row.apart",
      h("div", h("h1", `Case ${id}`), h("p.soft", `${about.diagnosis ?? "No diagnosis"} · `, sameOwner)),
      downloads(() => order, `case ${id}`),
    ),
    warnings([...notices.splice(0), ...flagged]),
    ids.length > 0 && card(null, h("div.row.apart", h("h2", "Events"), ids.length > 1 && field("Tube", tube)), plots),
    h(
      "div.columns",
      h("div.stack", [tubes, ...others].filter((own) => !SHOWN_LIVE.includes(own.title)).map(section)),
      card(
        "Details",
        h(
          "dl",
          details.rows.map(([name, value]) => [h("dt", name), h("dd", value)]),
        ),
      ),
    ),
    ids.length > 0 && [
      h("div.row.apart", h("h1", "Similar cases"), h("div.row", having, field("Search in population", within))),
      nearest,
    ],
  ];
}
