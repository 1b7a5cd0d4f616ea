// One tube's plots: density, populations backgated, and drawing a gate.
import { finished, get, post } from "./api.js";
import { COLORS, GREY, field, fill, form, h, key, load, select } from "./dom.js";
import { Plot, columns, paired } from "./plot.js";

const BY_RULE = ["debris", "doublets", "dead"];
const MOST_PLOTS = 7;
const EVERYWHERE = "every sample with these channels";

/** `saved` is called with a new population's name, and any warnings. */
export async function showTube(sample, mayWrite, saved) {
  const dots = await get("dots", { sample });
  const populations = Object.keys(dots.populations).sort((a, b) => dots.counts[b] - dots.counts[a]);
  const column = Object.fromEntries(populations.map((name) => [name, columns(dots, name)]));
  const everything = columns(dots);
  const shown = new Set(populations.filter((name) => !BY_RULE.includes(name)).slice(-3));
  const ordered = [...populations].sort((a, b) => BY_RULE.includes(a) - BY_RULE.includes(b));
  const color = (name) => COLORS[(ordered.indexOf(name) + 1) % COLORS.length];
  const within = select(["all events", ...populations], "all events", {
    onchange: () => plots.forEach((plot) => plot.draw()),
  });
  const density = () => [{ column: within.selectedIndex ? column[within.value] : everything }];
  const backgated = () => [
    { column: everything, color: GREY },
    ...populations
      .filter((name) => shown.has(name))
      .map((name) => ({ column: column[name], color: color(name), size: dots.counts[name] < 1000 ? 2.4 : 1.5 })),
  ];
  const names = dots.axes.map((axis) => axis.name);
  const markers = dots.axes.map((axis) => axis.marker).filter(Boolean);
  const pairs = paired(markers.length ? markers : names).slice(0, MOST_PLOTS);
  const backgate = new Plot(dots, pairs[0], names, backgated);
  const plots = pairs.map((pair) => new Plot(dots, pair, names, density));
  const chips = ordered.map((name) => {
    const onclick = ({ currentTarget }) => {
      currentTarget.ariaPressed = !shown.delete(name) && Boolean(shown.add(name));
      backgate.draw();
    };
    return h("button.chip", { onclick, ariaPressed: shown.has(name) }, key(color(name)), name);
  });
  const grid = h(
    "div.plots",
    populations.length > 0 && backgate.element,
    plots.map((plot) => plot.element),
  );
  const parent = () => (within.selectedIndex ? within.value : null);
  const [start, drawing] = mayWrite ? gateTool(sample, plots, parent, saved) : [];
  return [
    h(
      "div.row.apart",
      h("div.row", chips.length > 0 && h("span.soft", "Backgated on the first plot:"), chips),
      h("div.row", field("Density of", within), start),
    ),
    drawing,
    grid,
  ];
}

function gateTool(sample, plots, parent, saved) {
  const name = h("input", { required: true, placeholder: "blasts" });
  const scope = select([EVERYWHERE, "this sample only"], EVERYWHERE);
  const status = h("div");
  const drawn = () => plots.find((plot) => plot.corners.length);
  const save = () =>
    load(status, "Saving", async (say) => {
      if (!(drawn()?.corners.length >= 3)) throw new Error("Click at least three corners on a plot first.");
      const gate = { name: name.value.trim(), channels: drawn().names, corners: drawn().corners, parent: parent() };
      const job = await finished(
        await post("gates?wait=0", { ...gate, sample_id: scope.selectedIndex ? sample : null }),
        say,
      );
      saved(gate.name, job.warnings);
    });
  const undo = () => {
    const plot = drawn();
    plot?.corners.pop();
    plot?.draw();
  };
  const toggle = (on) => {
    [panel.hidden, start.hidden] = [!on, on];
    fill(status);
    for (const plot of plots) {
      plot.element.classList.toggle("drawing", on);
      plot.canvas.onclick = on ? (event) => addCorner(plot, event) : null;
      plot.onAxes();
    }
  };
  const addCorner = (plot, event) => {
    if (drawn() !== plot) drawn()?.onAxes();
    plot.corners.push(plot.valuesAt(event));
    plot.draw();
  };
  const start = h("button", { onclick: () => toggle(true) }, "Draw a gate");
  const panel = h(
    "div",
    { hidden: true },
    h(
      "p",
      "Click the gate's corners on a density plot. It lies within the events that the plot shows. A name that you have drawn before is replaced.",
    ),
    form(
      save,
      field("Name", name),
      field("Apply to", scope),
      h("button.main", "Save as population"),
      h("button", { type: "button", onclick: undo }, "Undo corner"),
      h("button", { type: "button", onclick: () => toggle(false) }, "Cancel"),
    ),
    status,
  );
  return [start, panel];
}
