"""Find the scale that a user's numbers were made for, such as the 500 in `CD19>500`."""

from collections.abc import Iterable, Mapping, Sequence

from cytoarchive.methods.cytometry.markers import SCATTER
from cytoarchive.methods.cytometry.transforms import LINEAR, describe_scale, events_scale
from cytoarchive.preprocess.form import TOO_SMALL_FOR_RAW
from cytoarchive.store.indexes import Index

Numbers = Mapping[str, Sequence[float]]  # that each marker or channel is compared with

BEYOND_TOP = 1.5  # A number above this many times the top of a scale is not for that scale.
RAW_SCALES = ("arcsinh", "logicle", "mass")  # in the order in which they are preferred


def scale_of_numbers(numbers: Numbers, indexes: Iterable[Index], *, scaled: bool = False) -> str:
    """Choose among the scales of the indexes that have the markers.

    The numbers are in the units of `events` or, with `scaled`, of `scaled_events`. They are for raw
    values if there are any, unless they are too small or too large for those. Otherwise they are
    for the smallest transformed scale that reaches them. If there is none, they are for raw values.
    """
    candidates = _having_most_markers(numbers, list(indexes))
    present = {index.scale for index in candidates}
    raw = next((scale for scale in RAW_SCALES if scale in present), None)
    reaching = [index for index in candidates if index.top and _reaches(index, numbers)]
    transformed = min(reaching, key=lambda index: index.top or 0, default=None)
    largest = max(map(_least_size, numbers.values()), default=0)
    is_too_small = 0 < largest < TOO_SMALL_FOR_RAW
    suits_raw = largest <= BEYOND_TOP if scaled else not is_too_small
    if transformed and not (raw and suits_raw):
        return transformed.scale
    if scaled:
        return raw or RAW_SCALES[0]
    return events_scale(raw) if raw else LINEAR


def other_scale_reason(what: str, made_for: str, scale: str) -> str:
    """Say why there is no result. `what` is the gate or the numbers, with its verb."""
    return (
        f"{what} for values that are {describe_scale(made_for)}, but the values here are "
        f"{describe_scale(scale)}"
    )


def _having_most_markers(numbers: Numbers, indexes: list[Index]) -> list[Index]:
    names = {name.lower() for name in numbers}
    counts = [len(names & set(map(str.lower, index.scope.markers))) for index in indexes]
    return [index for index, count in zip(indexes, counts, strict=True) if count == max(counts)]


def _reaches(index: Index, numbers: Numbers) -> bool:
    return all(
        _least_size(values) <= BEYOND_TOP * _top_of(name, index) for name, values in numbers.items()
    )


def _top_of(name: str, index: Index) -> float:
    """Return the upper end of a channel's values in a panel whose values came transformed.

    Some programs transform only the stains, and leave the scatter as large as it was.
    """
    scatter = [
        float(values.max())
        for marker, values in zip(index.scope.markers, index.codebook.T, strict=True)
        if marker in SCATTER and name.upper().startswith(marker[:2])
    ]
    return max([index.top or 1, *scatter])


def _least_size(values: Sequence[float]) -> float:
    """Only the smallest number counts, since an upper bound may be far beyond any value."""
    return min((abs(value) for value in values if value), default=0)
