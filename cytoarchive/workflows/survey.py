"""One pass over a data set's stored values: its identity, its channels and a subsample."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cytoarchive.cytometry.channels import Channel
from cytoarchive.formats.dataset import DataSet
from cytoarchive.formats.keywords import channels_of

CHUNK_VALUES = 4_000_000  # in memory at a time, whatever the file's size
SUBSAMPLE = 20_000  # events


@dataclass(frozen=True)
class Survey:
    data_set: DataSet
    key: str  # the same for the same events, whatever the keywords, data type or order of channels
    channels: list[Channel]
    subsample: NDArray  # channels by events
    whole: NDArray | None  # all the events, where they are one chunk

    def chunks(self) -> Iterator[NDArray]:
        """Runs of stored values, as channels by events."""
        return _chunks(self.data_set) if self.whole is None else iter([self.whole])


def survey(data_set: DataSet) -> Survey:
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
    return Survey(data_set, key, channels_of(data_set, subsample), subsample, whole)


def _chunks(data_set: DataSet) -> Iterator[NDArray]:
    step = CHUNK_VALUES // len(data_set.channels)
    for start in range(0, max(data_set.n_events, 1), step):
        stored = data_set.read(start, min(start + step, data_set.n_events))
        with np.errstate(over="ignore", invalid="ignore"):
            chunk = np.ascontiguousarray(stored.T, np.float32)
        yield chunk
