// The nearest cases, their diagnoses, and each one's events under the searched ones.
import { get } from "./api.js";
import { COLORS, card, caseLink, empty, h, key, load, records, table, warnings } from "./dom.js";
import { Plot, axisOf, columns, paired } from "./plot.js";

const PLOTS = 3;

export function showMatches(matches, population) {
  const overlay = h("div.stack");
  const pick = (n) =>
    load(overlay, "Loading events", () =>
      Promise.all(matches.neighbors[n].tubes.map((tube) => compare(matches, tube, population))),
    );
  const rows = matches.neighbors.map((n) => [n.rank, n.case_id, n.diagnosis, n.divergence, notes(matches, n)]);
  const list = rows.length
    ? table(["rank", "case_id", "diagnosis", "divergence", "note"], rows, { pick })
    : empty("No sample can be compared with it.");
  list.querySelector("tbody tr")?.click();
  const populations = matches.populations.map((own) =>
    h(
      "div",
      h("strong", `${own.population}: ${percent(own.percent)}`),
      ` of ${own.denominator}`,
      h("p.soft", mrd(own)),
    ),
  );
  return [
    warnings(matches.warnings),
    h(
      "div.columns",
      h("div.stack", overlay, card("Nearest cases", h("p.soft", "Choose a row to compare it."), list)),
      h(
        "div.stack",
        card("Probable diagnoses", diagnoses(matches)),
        populations.length > 0 && card("Gates", populations),
        matches.calls.length > 0 && card("CLASSIF1", records(["classifier", "call", "coincidence", "reason"], matches.calls)),
      ),
    ),
  ];
}

const percent = (value) => (value === null ? "no events" : `${Number(value.toPrecision(3))}%`);
const mrd = (own) =>
  own.mrd_status ? `${own.count} events; ${own.mrd_status}; limit of detection ${percent(own.lod_pct)}` : "";

function notes(matches, neighbor) {
  const widest = matches.markers.map(String);
  const narrower = neighbor.tubes.find((tube) => !widest.includes(String(tube.markers)));
  const searched = matches.markers.filter((markers) => markers.length).length;
  return [
    neighbor.archived ? "this file" : neighbor.same_patient && "same patient",
    neighbor.counts_as && neighbor.counts_as !== neighbor.diagnosis && `counts as ${neighbor.counts_as}`,
    neighbor.tubes.length < searched && `${neighbor.tubes.length} of ${searched} tubes`,
    narrower && `on ${narrower.markers.join(" ")}`,
  ].filter(Boolean);
}

function diagnoses(matches) {
  if (matches.close_match === false)
    return [h("strong", "No close match."), h("p.soft", "It is unlike any archived case with a diagnosis.")];
  if (!matches.diagnoses.length) return h("p.soft", "No near patient has a diagnosis.");
  return matches.diagnoses
    .filter((own) => own.probability >= 0.005)
    .map(({ diagnosis, probability }) => {
      const bar = h("div");
      bar.style.width = `${100 * probability}%`;
      const shown = probability > 0.99 ? "over 99%" : `${Math.round(100 * probability)}%`;
      return h("div", h("div.row.apart", h("strong", diagnosis), shown), h("div.bar", bar));
    });
}

async function compare(matches, tube, population) {
  const [ours, theirs] = await Promise.all([
    matches.dots[tube.searched] ?? get("dots", { sample: tube.searched, population }),
    get("dots", { sample: tube.sample_id, population }),
  ]);
  const layers = [
    { column: columns(theirs), color: COLORS[0], size: 1.1 },
    { column: columns(ours), color: COLORS[1], size: 1.1 },
  ];
  const ranked = [...new Set([...Object.keys(tube.reasons?.differ ?? {}), ...tube.markers])];
  const names = tube.markers.map((marker) => axisOf(ours, marker).name);
  const plots = paired(ranked)
    .slice(0, PLOTS)
    .map((pair) => new Plot(ours, pair, names, () => layers, true).element);
  const { case_id } = matches.neighbors.find((own) => own.tubes.includes(tube));
  return card(
    null,
    h(
      "h2",
      key(COLORS[1]),
      `Here: ${tube.searched}\u2003`,
      key(COLORS[0]),
      "There: ",
      caseLink(case_id),
      tube.sample_id !== case_id && `, ${tube.sample_id}`,
    ),
    h("div.plots", plots),
    h("p", tube.reasons?.text),
  );
}
