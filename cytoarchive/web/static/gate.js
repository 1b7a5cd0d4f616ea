// Let the user draw a gate on one of a tube's plots, and save it as a population.
import { finished, get, post } from "./api.js";
import { field, fill, form, h, load, select } from "./dom.js";

const ALL_SAMPLES = "every sample with these channels";
const THIS_SAMPLE = "this sample only";
const INSTRUCTIONS =
  "Click the gate's corners on a density plot. The gate applies to the events that the plot shows. " +
  "To change a drawn gate, show it first. " +
  "Tick Replace to take the name of a gate that exists.";
const NEW_GATE = "a new gate";

/**
 * Return the button that starts the drawing, and the panel that is shown during it.
 * `parent` returns the population that the plots show, or null for all events.
 * `showParent` makes the plots show a population, and returns false if this tube has no such one.
 * `onSaved` is called with the new population's name and any warnings.
 */
export function gateTool({ sample, plots, parent, showParent, onSaved }) {
  const name = h("input", { required: true, placeholder: "blasts" });
  const scope = select([ALL_SAMPLES, THIS_SAMPLE], ALL_SAMPLES);
  const replace = h("input", { type: "checkbox" });
  const drawnGates = select([NEW_GATE], NEW_GATE, { onchange: () => load(status, "Loading", showChosenGate) });
  const status = h("div");
  const listGates = async () => {
    const drawn = (await get("gates")).filter((gate) => gate.source === "drawn" && gate.kind === "polygon");
    fill(
      drawnGates,
      [NEW_GATE, ...drawn.map((gate) => gate.name)].map((text) => h("option", { value: text }, text)),
    );
  };
  const showChosenGate = async () => {
    for (const plot of plots) plot.clearGate();
    replace.checked = false;
    name.value = "";
    if (drawnGates.selectedIndex === 0) return;
    const gate = await get("gate", { name: drawnGates.value, sample });
    const channels = gate.shape.dimensions.map((dimension) => dimension.channel);
    if (!showParent(gate.parent) || !plots[0].showGate(channels, gate.shape.vertices)) {
      throw new Error(`This tube lacks the parent or the channels of ${gate.name}.`);
    }
    name.value = gate.name;
    scope.value = THIS_SAMPLE;
    replace.checked = true;
  };
  const plotWithGate = () => plots.find((plot) => plot.corners.length);
  const save = () =>
    load(status, "Saving", async (showProgress) => {
      const plot = plotWithGate();
      if (!plot || plot.corners.length < 3) throw new Error("Click at least three corners on a plot first.");
      const gate = {
        name: name.value.trim(),
        channels: plot.channels,
        corners: plot.corners,
        parent: parent(),
        sample_id: scope.value === ALL_SAMPLES ? null : sample,
        scale_of: sample,
        replace: replace.checked,
      };
      const job = await finished(await post("gates?wait=0", gate), showProgress);
      onSaved(gate.name, job.warnings);
    });
  const undo = () => {
    const plot = plotWithGate();
    plot?.corners.pop();
    plot?.draw();
  };
  const addCorner = (plot, event) => {
    if (plotWithGate() !== plot) plotWithGate()?.clearGate();
    plot.corners.push(plot.valuesAt(event));
    plot.draw();
  };
  const setDrawing = (drawing) => {
    panel.hidden = !drawing;
    button.hidden = drawing;
    fill(status);
    if (drawing) load(status, "Loading", listGates);
    for (const plot of plots) {
      plot.element.classList.toggle("drawing", drawing);
      plot.canvas.onclick = drawing ? (event) => addCorner(plot, event) : null;
      plot.clearGate();
    }
  };
  const button = h("button", { onclick: () => setDrawing(true) }, "Draw a gate");
  const controls = form(
    save,
    field("Show", drawnGates),
    field("Name", name),
    field("Apply to", scope),
    field("Replace", replace),
    h("button.main", "Save as population"),
    h("button", { type: "button", onclick: undo }, "Undo corner"),
    h("button", { type: "button", onclick: () => setDrawing(false) }, "Cancel"),
  );
  const panel = h("div", { hidden: true }, h("p", INSTRUCTIONS), controls, status);
  return { button, panel };
}
