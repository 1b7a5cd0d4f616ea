"""A simulated cytometer, with spillover, noise, doublets and gains that drift."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from cytoarchive.formats.fcs_writer import write_fcs
from cytoarchive.methods.cytometry.channels import Channel

DYES = ("FITC", "PE", "ECD", "PC5", "PC7", "APC", "APC-H7", "V450", "V500", "BV605", "BV711")
DOUBLETS = 0.03
EVENTS_A_SECOND = 800


@dataclass(frozen=True)
class Cytometer:
    name: str = "Simulated cytometer"
    top: int = 2**18
    drift: float = 0.12  # the gains' swing over the years, as a natural logarithm
    seed: int = 0

    def acquire(
        self, path: Path, markers: tuple[str, ...], cells: NDArray, day: date, rng: Generator
    ) -> None:
        """Write cells as `simulation.marrow` describes them: two scatters, then the stains."""
        n, stains = len(cells), len(markers) - 2
        own = np.random.default_rng(self.seed)
        phase, period = own.uniform(0, 7, len(markers)), own.uniform(40, 200, len(markers))
        gains = self.drift * (
            np.sin(phase + day.toordinal() / period) + rng.normal(0, 0.4, len(markers))
        )
        gains = np.exp(gains * np.r_[0.4, 0.4, np.ones(stains)])
        signal = np.hstack([cells[:, :2], 10 ** cells[:, 2:] / 2**18]) * gains
        height = signal[:, 0] * rng.normal(0.8, 0.025, n)
        paired = np.flatnonzero(rng.random(n) < DOUBLETS)
        signal[paired] += signal[rng.integers(n, size=len(paired))] * 0.8
        apart = np.subtract.outer(range(stains), range(stains))
        spillover = np.where(apart, own.uniform(0.3, 1, apart.shape) * 0.2 ** np.abs(apart), 1)
        spillover = np.where(apart > 0, spillover / 8, spillover).round(4)
        light = signal[:, 2:] @ spillover * 2**18
        light += rng.normal(size=light.shape) * np.sqrt(40**2 + 4 * light)
        seconds = np.cumsum(rng.exponential(1 / EVENTS_A_SECOND, n))
        pulses = np.column_stack([signal[:, 0], height, signal[:, 1], light / 2**18]) * self.top
        channels = [Channel(name, range=self.top) for name in ("FSC-A", "FSC-H", "SSC-A")]
        stained = zip(markers[2:], DYES, strict=False)
        channels += [Channel(f"{dye}-A", f"{marker} {dye}", self.top) for marker, dye in stained]
        matrix = [stains, *(channel.name for channel in channels[3:]), *spillover.ravel()]
        keywords = {"$CYT": self.name, "$DATE": f"{day:%d-%b-%Y}", "$TIMESTEP": "1"}
        keywords |= {"$SPILLOVER": ",".join(map(str, matrix)), "$COM": "Simulated"}
        events = np.column_stack([np.minimum(pulses, self.top - 1), seconds])
        with path.open("wb") as file:
            write_fcs(file, [*channels, Channel("Time", range=self.top)], n, [events], keywords)
