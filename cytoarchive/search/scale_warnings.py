"""Warn of samples whose results may be wrong because they are read on the wrong scale."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cytoarchive.errors import listed
from cytoarchive.methods.cytometry.shape import shape_of
from cytoarchive.preprocess.form import N_EVENTS
from cytoarchive.search.samples import IndexedSamples
from cytoarchive.store.scales import doubtful_samples, example_stains, unchecked_examples
from cytoarchive.store.store import Store


@dataclass(frozen=True)
class _SuspectSamples:
    flagged: NDArray  # by row
    unchecked: (
        NDArray  # by row: archived by an earlier version, among samples that look transformed
    )


def scale_warnings(store: Store, samples: IndexedSamples, rows: NDArray) -> list[str]:
    """Return the warnings for a result that rests on the samples in these rows."""
    suspects = samples.cached("scale suspects", lambda: _find_suspects(store, samples))
    warnings = []
    if len(ids := samples.sample_ids[rows[suspects.flagged[rows]]]):
        warnings.append(
            f"{listed(sorted(ids))}: the shape of the values does not suit their transform, so the "
            "results may be wrong; `correct --transform auto` chooses the transform by the shape"
        )
    if len(ids := samples.sample_ids[rows[suspects.unchecked[rows]]]):
        warnings.append(
            f"{listed(sorted(ids))}: an earlier version archived the values as raw, but they look "
            "transformed already, so the results may be wrong; `reindex` corrects that"
        )
    return warnings


def _find_suspects(store: Store, samples: IndexedSamples) -> _SuspectSamples:
    """Find the samples that may be read on the wrong scale.

    Of the samples that an older release archived, one for each panel and instrument is checked.
    `verify` checks them all.
    """
    with store.reading() as db:
        flagged, examples = doubtful_samples(db), unchecked_examples(db)
    unchecked = {
        key
        for example in examples
        if shape_of(example_stains(store.folder, example, N_EVENTS)) == "transformed"
        for key in example.keys
    }
    return _SuspectSamples(_mask(samples, flagged), _mask(samples, unchecked))


def _mask(samples: IndexedSamples, keys: set[str]) -> NDArray:
    if not keys:
        return np.zeros(len(samples), bool)
    return np.array([key in keys for key in samples.keys], bool)
