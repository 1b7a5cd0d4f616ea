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
# The numbers are made up to look like a clinical cytometer's. None was fitted to an instrument.
DOUBLETS = 0.03  # of the events
SECOND_CELL = 0.8  # the share of its signal that the second cell adds to a doublet
EVENTS_A_SECOND = 800
SIGNAL_TOP = 2**18  # the range for which `simulation.marrow` gives the stains' signals
SCATTER_DRIFT = 0.4  # of the stains' drift
HEIGHT_OVER_AREA = 0.8, 0.025  # the mean and SD, for a single cell's pulse
ELECTRONIC_SD = 40
PHOTON_VARIANCE = 4  # for each unit of signal


@dataclass(frozen=True)
class Cytometer:
    name: str = "Simulated cytometer"
    top: int = 2**18
    drift: float = 0.12  # how far the gains drift over the years, as a natural logarithm
    seed: int = 0  # It decides the instrument's spillover and the course of its drift.

    def acquire(
        self, path: Path, markers: tuple[str, ...], cells: NDArray, day: date, rng: Generator
    ) -> None:
        """Write an FCS file of cells from `simulation.marrow`: two scatters, then the stains."""
        n, n_stains = len(cells), len(markers) - 2
        instrument_rng = np.random.default_rng(self.seed)
        gains = self._gains(n_stains, day, instrument_rng, rng)
        spillover = _spillover(n_stains, instrument_rng)
        signal = np.hstack([cells[:, :2], 10 ** cells[:, 2:] / SIGNAL_TOP]) * gains
        height = signal[:, 0] * rng.normal(*HEIGHT_OVER_AREA, n)
        doublets = np.flatnonzero(rng.random(n) < DOUBLETS)
        signal[doublets] += signal[rng.integers(n, size=len(doublets))] * SECOND_CELL
        light = signal[:, 2:] @ spillover * SIGNAL_TOP
        light += rng.normal(size=light.shape) * np.sqrt(ELECTRONIC_SD**2 + PHOTON_VARIANCE * light)
        seconds = np.cumsum(rng.exponential(1 / EVENTS_A_SECOND, n))
        pulses = np.column_stack([signal[:, 0], height, signal[:, 1], light / SIGNAL_TOP])
        events = np.column_stack([np.minimum(pulses * self.top, self.top - 1), seconds])
        channels = [Channel(name, range=self.top) for name in ("FSC-A", "FSC-H", "SSC-A")]
        stained = zip(markers[2:], DYES, strict=False)
        channels += [Channel(f"{dye}-A", f"{marker} {dye}", self.top) for marker, dye in stained]
        matrix = [n_stains, *(channel.name for channel in channels[3:]), *spillover.ravel()]
        keywords = {"$CYT": self.name, "$DATE": f"{day:%d-%b-%Y}", "$TIMESTEP": "1"}
        keywords |= {"$SPILLOVER": ",".join(map(str, matrix)), "$COM": "Simulated"}
        with path.open("wb") as file:
            write_fcs(file, [*channels, Channel("Time", range=self.top)], n, [events], keywords)

    def _gains(
        self, n_stains: int, day: date, instrument_rng: Generator, rng: Generator
    ) -> NDArray:
        """Return each channel's gain: a slow wave over the days, and a random part for the tube."""
        n = n_stains + 2
        phase, period = instrument_rng.uniform(0, 7, n), instrument_rng.uniform(40, 200, n)
        logs = self.drift * (np.sin(phase + day.toordinal() / period) + rng.normal(0, 0.4, n))
        return np.exp(logs * np.r_[SCATTER_DRIFT, SCATTER_DRIFT, np.ones(n_stains)])


def _spillover(n_stains: int, rng: Generator) -> NDArray:
    """Return a matrix in which a dye spills mostly into the next detectors towards the red."""
    steps = np.subtract.outer(range(n_stains), range(n_stains))
    spillover = np.where(steps, rng.uniform(0.3, 1, steps.shape) * 0.2 ** np.abs(steps), 1)
    return np.where(steps > 0, spillover / 8, spillover).round(4)
