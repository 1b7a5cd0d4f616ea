"""The options of one sample. With its original and the marker rules, they determine its events."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal, get_args

from cytoarchive.errors import InputError, unknown
from cytoarchive.methods.cytometry.compensation import Spillover
from cytoarchive.methods.cytometry.detectors import fold
from cytoarchive.methods.cytometry.markers import RESERVED, canonical
from cytoarchive.methods.cytometry.quality import Role
from cytoarchive.methods.cytometry.shape import Form

TransformChoice = Literal["auto", "arcsinh", "logicle", "none"]


@dataclass(frozen=True)
class SampleOptions:
    transform: TransformChoice = "auto"
    spillover: Spillover | Literal["file", "none"] = "file"
    range: float | None = None  # the top of the linear values, in place of the file's
    role: Role | None = None  # None: found from the tube's name and events
    markers: dict[str, str] = field(default_factory=dict)  # these overrule the archive's rules
    # The archive chooses these two where the user and the file leave them open. They are kept, so
    # that a sample is not put on another scale when it is built again. None: the file decides.
    form: Form | None = None
    assumed_top: float | None = None  # of the instrument's range, or of the transformed values

    def without_chosen_scale(self) -> "SampleOptions":
        """Return a copy without the form and the top that the archive chose."""
        return replace(self, form=None, assumed_top=None)

    def to_json(self) -> str:
        fields = asdict(self)
        for name in ("form", "assumed_top"):
            if fields[name] is None:
                del fields[name]
        return json.dumps(fields, sort_keys=True)

    @classmethod
    def from_json(cls, text: str) -> "SampleOptions":
        fields = json.loads(text)
        if isinstance(matrix := fields["spillover"], dict):
            fields["spillover"] = Spillover(
                tuple(matrix["names"]), tuple(map(tuple, matrix["rows"]))
            )
        return cls(**fields)


@dataclass(frozen=True)
class GivenOptions:
    """The fields of `SampleOptions` that a user gave. None leaves the choice to the archive."""

    transform: TransformChoice | None = None
    spillover: Spillover | Literal["file", "none"] | None = None
    range: float | None = None
    role: Role | None = None
    markers: dict[str, str] | None = None

    def applied_to(self, options: SampleOptions) -> SampleOptions:
        given = {name: value for name, value in vars(self).items() if value is not None}
        if self.transform or self.range:
            options = options.without_chosen_scale()
        return replace(options, **given)


def choices(
    transform: str | None = None,
    spillover: str | PathLike[str] | None = None,
    range: float | None = None,
    role: str | None = None,
    markers: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """Check the options that a user gave, and return them as arguments for `GivenOptions`."""
    for what, value, kind in (("transform", transform, TransformChoice), ("role", role, Role)):
        if value is not None and value not in get_args(kind):
            raise unknown(what, value, get_args(kind))
    if range is not None and not (math.isfinite(range) and 1e-6 < range < 1e20):
        raise InputError(f"the range must be a positive number, not {range}")
    given: dict[str, Any] = {"transform": transform, "range": range, "role": role}
    given["markers"] = marker_rules(markers) if markers else None
    if spillover in (None, "file", "none"):
        given["spillover"] = spillover
    elif spillover is not None:
        from cytoarchive.formats.spillover import read_spillover

        given["spillover"] = read_spillover(Path(spillover))
    return {name: value for name, value in given.items() if value is not None}


def marker_rules(names: Mapping[str, str]) -> dict[str, str]:
    """Turn the marker names that a user typed for labels or detectors into rules."""
    rules = {fold(spelling): canonical(marker or "") for spelling, marker in names.items()}
    if clash := [marker for marker in rules.values() if marker.lower() in RESERVED]:
        raise InputError(f"`events` already has a column '{clash[0].lower()}'; choose another name")
    return rules
