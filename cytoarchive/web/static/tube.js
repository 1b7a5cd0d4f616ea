// One tube's plots: its populations over all its events, and the density of each pair of markers.
import { get } from "./api.js";
import { colorKey, field, h, select } from "./dom.js";
import { gateTool } from "./gate.js";
import { channelValues, Plot } from "./plot.js";

const MAX_DENSITY_PLOTS = 7;
const FEW_EVENTS = 1000; // A population with fewer events gets larger dots, so that it can be seen.

/** `onGateSaved` is called with a new population's name and any warnings. */
export async function showTube(sample, mayWrite, onGateSaved) {
  const dots = await get("dots", { sample });
  const allEvents = channelValues(dots);
  const populations = dots.layers.map((layer) => ({
    ...layer,
    valuesOf: channelValues(dots, layer.name),
    size: dots.counts[layer.name] < FEW_EVENTS ? 2.4 : 1.5,
  }));
  const choices = dots.axes.map((axis) => axis.name);

  const backgatedLayers = () => [
    { valuesOf: allEvents, color: dots.background },
    ...populations.filter((population) => population.shown),
  ];
  const backgated = new Plot({ dots, pair: dots.pairs[0], choices, layers: backgatedLayers });
  const toggles = populations.map((population) => populationToggle(population, () => backgated.draw()));

  const densityMenu = select(["all events", ...populations.map(({ name }) => name)], "all events");
  const chosenPopulation = () => populations[densityMenu.selectedIndex - 1];
  const densityLayers = () => [{ valuesOf: chosenPopulation()?.valuesOf ?? allEvents }];
  const plots = dots.pairs
    .slice(0, MAX_DENSITY_PLOTS)
    .map((pair) => new Plot({ dots, pair, choices, layers: densityLayers }));
  densityMenu.onchange = () => {
    for (const plot of plots) plot.draw();
  };

  const parent = () => chosenPopulation()?.name ?? null;
  const showParent = (name) => {
    const position = populations.findIndex((population) => population.name === name);
    densityMenu.selectedIndex = position + 1;
    densityMenu.onchange();
    return name === null || position >= 0;
  };
  const tool = mayWrite ? gateTool({ sample, plots, parent, showParent, onSaved: onGateSaved }) : {};
  const figures = (populations.length ? [backgated, ...plots] : plots).map((plot) => plot.element);
  return [
    h(
      "div.row.apart",
      h("div.row", toggles.length > 0 && h("span.soft", "Backgated on the first plot:"), toggles),
      h("div.row", field("Density of", densityMenu), tool.button),
    ),
    tool.panel,
    h("div.plots", figures),
  ];
}

function populationToggle(population, redraw) {
  const button = h("button.chip", { ariaPressed: population.shown }, colorKey(population.color), population.name);
  button.onclick = () => {
    population.shown = !population.shown;
    button.ariaPressed = population.shown;
    redraw();
  };
  return button;
}
