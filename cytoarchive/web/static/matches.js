// A search's result: the nearest cases, the probable diagnoses, and each neighbour's events beside the searched ones.
// The search must be requested with `display`, which adds the notes, the colours and the markers to plot.
import { get } from "./api.js";
import { card, caseLink, colorKey, empty, h, load, records, table, warnings } from "./dom.js";
import { axisOf, channelValues, Plot } from "./plot.js";

const PLOTS_PER_ROW = 3;

export function showMatches(matches, population) {
  const overlays = h("div.stack");
  const onSelect = (position) =>
    load(overlays, "Loading events", () => neighborOverlays(matches, position, population));
  const rows = matches.neighbors.map(({ rank, case_id, diagnosis, divergence }, position) => {
    return [rank, case_id, diagnosis, divergence, matches.display.neighbors[position].note];
  });
  const list = rows.length
    ? table(["rank", "case_id", "diagnosis", "divergence", "note"], rows, { onSelect })
    : empty("No archived sample can be compared with this one.");
  list.querySelector("tbody tr")?.click();
  return [
    warnings(matches.warnings),
    h(
      "div.columns",
      h("div.stack", overlays, card("Nearest cases", rows.length > 0 && h("p.soft", "Choose a row to plot it."), list)),
      h(
        "div.stack",
        card("Probable diagnoses", diagnoses(matches)),
        matches.populations.length > 0 && card("Gates", matches.populations.map(gateResult)),
        matches.calls.length > 0 && card("CLASSIF1", classifierCalls(matches.calls)),
      ),
    ),
  ];
}

const percent = (value) => `${Number(value.toPrecision(3))}%`;

function gateResult(result) {
  const warning = result.warning && h("p.warning", result.warning);
  if (result.percent === null) return h("div", h("strong", `${result.population}: no result`), warning);
  const detection = `${result.count} events; ${result.mrd_status}; limit of detection ${percent(result.lod_pct)}`;
  return h(
    "div",
    h("strong", `${result.population}: ${percent(result.percent)}`),
    ` of ${result.denominator}`,
    h("p.soft", detection),
    warning,
  );
}

function classifierCalls(calls) {
  const reasons = calls.filter((call) => call.reason).map((call) => h("p.soft", `${call.classifier}: ${call.reason}`));
  return [records(["classifier", "call", "coincidence"], calls), reasons];
}

function diagnoses(matches) {
  if (matches.close_match === false) {
    return [h("strong", "No close match."), h("p.soft", "The sample is unlike any archived case with a diagnosis.")];
  }
  if (!matches.diagnoses.length) {
    return h("p.soft", "No diagnosis is proposed.", matches.warnings.length > 0 && " See the warnings above.");
  }
  return matches.display.diagnoses.map(({ diagnosis, probability }) => {
    const bar = h("div");
    bar.style.width = `${100 * probability}%`;
    const label = probability > 0.99 ? "over 99%" : `${Math.round(100 * probability)}%`;
    return h("div", h("div.row.apart", h("strong", diagnosis), label), h("div.bar", bar));
  });
}

/** Return a card for each tube of the neighbour at this position in the list. */
function neighborOverlays(matches, position, population) {
  const { case_id, tubes } = matches.neighbors[position];
  const { colors, neighbors } = matches.display;
  const overlay = async (tube, tubePosition) => {
    const [searched, neighbor] = await Promise.all([
      matches.dots[tube.searched] ?? get("dots", { sample: tube.searched, population }),
      get("dots", { sample: tube.sample_id, population }),
    ]);
    const layers = [
      { valuesOf: channelValues(neighbor), color: colors.neighbor, size: 1.1 },
      { valuesOf: channelValues(searched), color: colors.searched, size: 1.1 },
    ];
    const choices = tube.markers.map((marker) => axisOf(searched, marker).name);
    const plots = neighbors[position].pairs[tubePosition]
      .slice(0, PLOTS_PER_ROW)
      .map((pair) => new Plot({ dots: searched, pair, choices, layers: () => layers, interleaved: true }).element);
    const heading = h(
      "h2",
      colorKey(colors.searched),
      `Here: ${tube.searched}\u2003`,
      colorKey(colors.neighbor),
      "There: ",
      caseLink(case_id),
      tube.sample_id !== case_id && `, ${tube.sample_id}`,
    );
    return card(null, heading, h("div.plots", plots), h("p", tube.reasons?.text));
  };
  return Promise.all(tubes.map(overlay));
}
