"""One pass over a data set's stored values: its identity, its channels and a subsample."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cytoarchive.formats.dataset import DataSet
from cytoarchive.formats.keywords import acquisition, channels_of
from cytoarchive.methods.cytometry.channels import Channel
from cytoarchive.methods.cytometry.shape import Shape

CHUNK_VALUES = 4_000_000  # in memory at a time, whatever the file's size
SUBSAMPLE = 20_000  # events


@dataclass(frozen=True)
class RawSample:
    data_set: DataSet
    key: str  # the same for the same events, whatever the keywords, data type or order of channels
    channels: list[Channel]
    picked: NDArray  # the events of the subsample, which depend only on their number
    subsample: NDArray  # channels by events
    whole: NDArray | None  # all the events, where they are one chunk
    # Results of `form.stain_shape`, by the positions of the stains and of the compared channels.
    shapes: dict[tuple[tuple[int, ...], ...], Shape] = field(default_factory=dict, init=False)

    @property
    def protocol(self) -> str:
        """Return a digest that is equal for the files of one protocol on one instrument."""
        made_by = acquisition(self.data_set.keywords)
        names = sorted(
            (c.name, c.label, c.range or 0) for c in self.channels if c.detector.kind != "time"
        )
        return hashlib.sha256(
            repr((made_by.instrument, made_by.serial, names)).encode()
        ).hexdigest()[:16]

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.subsample, self.data_set.n_events)

    def chunks(self) -> Iterator[NDArray]:
        """Yield chunks of stored values, as channels by events."""
        return _chunks(self.data_set) if self.whole is None else iter([self.whole])


def scan(data_set: DataSet) -> RawSample:
    """Read every event once, to find the sample's key and to draw its subsample."""
    n = data_set.n_events
    picked = np.sort(np.random.default_rng(n).choice(n, min(n, SUBSAMPLE), replace=False))
    digests = [hashlib.sha256() for _ in data_set.channels]
    parts, start = [], 0
    for chunk in _chunks(data_set):
        for digest, row in zip(digests, chunk, strict=True):
            digest.update(row.data)
        first, last = np.searchsorted(picked, [start, start + chunk.shape[1]])
        parts.append(chunk.take(picked[first:last] - start, axis=1))
        start += chunk.shape[1]
    content = b"".join(sorted(digest.digest() for digest in digests))
    if not n:  # only their keywords tell empty acquisitions apart
        content = repr(sorted(data_set.keywords.items())).encode()
    subsample = np.hstack(parts)
    key, whole = hashlib.sha256(content).hexdigest()[:32], chunk if len(parts) == 1 else None
    return RawSample(data_set, key, channels_of(data_set, subsample), picked, subsample, whole)


def fingerprint(subsample: NDArray, n_events: int) -> str:
    """Return a digest of a subsample, by which an export of an archived sample is recognised.

    A sample's compensated values and its export's stored values have the same digest.
    """
    rows = np.nan_to_num(subsample[:, ::4], nan=0, posinf=0, neginf=0)
    digests = sorted(hashlib.sha256(row.tobytes()).digest() for row in rows)
    return hashlib.sha256(b"".join([str(n_events).encode(), *digests])).hexdigest()[:32]


def _chunks(data_set: DataSet) -> Iterator[NDArray]:
    step = CHUNK_VALUES // len(data_set.channels)
    for start in range(0, max(data_set.n_events, 1), step):
        stored = data_set.read(start, min(start + step, data_set.n_events))
        with np.errstate(over="ignore", invalid="ignore"):
            chunk = np.ascontiguousarray(stored.T, np.float32)
        yield chunk
