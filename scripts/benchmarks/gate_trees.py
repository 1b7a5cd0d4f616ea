"""A tree of 20 gates on 1,000,000 simulated events, beside FlowKit."""

import io
from pathlib import Path

import flowkit
import numpy as np
from numpy.typing import NDArray

from benchmarks.tools import ratio, seconds
from cytoarchive.formats.fcs_writer import write_fcs
from cytoarchive.formats.gating_ml_writer import write_gating_ml
from cytoarchive.methods.cytometry.channels import Channel
from cytoarchive.methods.cytometry.compensation import Compensation
from cytoarchive.methods.gates.dimensions import Dimension
from cytoarchive.methods.gates.engine import GateEngine
from cytoarchive.methods.gates.model import Ellipsoid, Polygon, Rectangle, Shape, ShapeGate
from cytoarchive.methods.gates.sample_channels import SampleChannels
from cytoarchive.methods.gates.scales import LogicleScale

N_EVENTS, N_STAINS, N_GATES = 1_000_000, 8, 20
SCALE = LogicleScale(top=262_144, decades=4.5, width=0.5)
HEXAGON = ((0.1, 0.3), (0.3, 0.1), (0.8, 0.1), (0.9, 0.6), (0.7, 0.9), (0.2, 0.8))


def tree(stains: list[str]) -> list[ShapeGate]:
    """Polygons, rectangles and ellipses in turn. Each gate has up to three children."""
    gates = []
    for i in range(N_GATES):
        axes = tuple(Dimension(stains[(i + step) % N_STAINS], SCALE) for step in (0, 3))
        shapes: list[Shape] = [
            Polygon(axes, HEXAGON),
            Rectangle(axes, (0.2, 0.1), (0.9, 0.7)),
            Ellipsoid(axes, (0.5, 0.5), ((0.1, 0.02), (0.02, 0.1))),
        ]
        parent = f"g{(i - 1) // 3}" if i else None
        gates.append(ShapeGate(f"g{i}", f"g{i}", shapes[i % 3], parent))
    return gates


def run(folder: Path) -> None:
    rng = np.random.default_rng(0)
    stains = [f"FL{i + 1}-A" for i in range(N_STAINS)]
    spillover = rng.uniform(0, 0.05, (N_STAINS, N_STAINS))
    np.fill_diagonal(spillover, 1)
    true = SCALE.linear(rng.normal(0.5, 0.15, N_STAINS * N_EVENTS)).reshape(N_STAINS, -1)
    linear = (spillover.T @ true).astype(np.float32)
    channels = [Channel(name, range=SCALE.top) for name in stains]
    keywords = {"$SPILLOVER": ",".join(map(str, [N_STAINS, *stains, *spillover.ravel()]))}
    with (folder / "events.fcs").open("wb") as file:
        write_fcs(file, channels, N_EVENTS, [linear.T], keywords)

    gates = tree(stains)
    sample = SampleChannels(channels, Compensation("from file", tuple(range(N_STAINS)), spillover))
    strategy = flowkit.parse_gating_xml(io.BytesIO(write_gating_ml(gates, sample).xml))
    peer_sample = flowkit.Sample(folder / "events.fcs")

    def ours() -> dict[str, NDArray]:
        return GateEngine(sample, linear).masks(gates)

    def with_flowkit(cache_events: bool) -> dict[str, NDArray]:
        strategy.clear_cache()
        results = strategy.gate_sample(peer_sample, cache_events=cache_events)
        return {gate.id: results.get_gate_membership(gate.id) for gate in gates}

    masks, peer_masks = ours(), with_flowkit(cache_events=True)
    differing = sum(int((masks[name] != peer_masks[name]).sum()) for name in masks)
    print(f"{differing} of {N_GATES * N_EVENTS:,} decisions differ from FlowKit's")
    time = seconds(ours, 3)
    ratio("20 gates, 1M events", time, "FlowKit", seconds(lambda: with_flowkit(False), 1))
    ratio("20 gates, 1M events", time, "FlowKit, caching", seconds(lambda: with_flowkit(True), 2))
