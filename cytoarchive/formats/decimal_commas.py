"""Read a spillover keyword whose values have decimal commas and are also separated by commas.

`1,0,25,0,05,1` is the matrix [[1, 0.25], [0.05, 1]]: no other way to join its pieces gives four
values with 1 on the diagonal.
"""

import re

from cytoarchive.errors import InputError

DIAGONAL = re.compile(r"1(00)?(\.0+)?")
# A writer that gives some values no decimals ends no decimals with a zero.
OFF_DIAGONAL = re.compile(r"-?(0|\d\d?\.\d*[1-9]|\d(\.\d*[1-9])?e-\d+)", re.IGNORECASE)


def join_decimals(pieces: list[str], size: int) -> list[str] | None:
    """Join numbers that were split at decimal commas. None if that gives no square matrix."""
    if len(pieces) == 2 * size * size:
        return [f"{a}.{b}" for a, b in zip(pieces[::2], pieces[1::2], strict=True)]
    # For each value: the pieces at which it can end, each with the pieces at which it can start.
    steps: list[dict[int, list[int]]] = [{0: []}]
    for i in range(size * size):
        pattern = OFF_DIAGONAL if i % (size + 1) else DIAGONAL
        starts_by_end: dict[int, list[int]] = {}
        for start in steps[-1]:
            for end in (start + 1, start + 2):
                if end <= len(pieces) and pattern.fullmatch(".".join(pieces[start:end])):
                    starts_by_end.setdefault(end, []).append(start)
        steps.append(starts_by_end)
    end = len(pieces)
    if end not in steps[-1]:
        return None
    values = []
    for starts_by_end in reversed(steps[1:]):
        start, *other_starts = starts_by_end[end]
        if other_starts:
            raise InputError("the spillover matrix has decimal commas that can be read in two ways")
        values.append(".".join(pieces[start:end]))
        end = start
    return values[::-1]
