// Let the user draw a gate on one of a tube's plots, and save it as a population.
import { finished, post } from "./api.js";
import { field, fill, form, h, load, select } from "./dom.js";

const ALL_SAMPLES = "every sample with these channels";
const INSTRUCTIONS =
  "Click the gate's corners on a density plot. The gate applies to the events that the plot shows. " +
  "If you have drawn a gate with the same name before, it is replaced.";

/**
 * Return the button that starts the drawing, and the panel that is shown during it.
 * `parent` returns the population that the plots show, or null for all events.
 * `onSaved` is called with the new population's name and any warnings.
 */
export function gateTool({ sample, plots, parent, onSaved }) {
  const name = h("input", { required: true, placeholder: "blasts" });
  const scope = select([ALL_SAMPLES, "this sample only"], ALL_SAMPLES);
  const status = h("div");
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
    for (const plot of plots) {
      plot.element.classList.toggle("drawing", drawing);
      plot.canvas.onclick = drawing ? (event) => addCorner(plot, event) : null;
      plot.clearGate();
    }
  };
  const button = h("button", { onclick: () => setDrawing(true) }, "Draw a gate");
  const controls = form(
    save,
    field("Name", name),
    field("Apply to", scope),
    h("button.main", "Save as population"),
    h("button", { type: "button", onclick: undo }, "Undo corner"),
    h("button", { type: "button", onclick: () => setDrawing(false) }, "Cancel"),
  );
  const panel = h("div", { hidden: true }, h("p", INSTRUCTIONS), controls, status);
  return { button, panel };
}
