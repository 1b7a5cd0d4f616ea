"""What the archive's methods return, where that is not a table."""

from dataclasses import dataclass, field
from typing import Any, Literal

from cytoarchive.errors import InputError, listed

DEFAULT_PATIENTS = "no patient_id was given for some cases, so each counts as another patient"

Status = Literal[
    "added", "present", "duplicate", "skipped", "refused", "annotated", "rebuilt", "exported"
]


@dataclass(frozen=True)
class Outcome:
    source: str  # a file, or a sheet's row
    status: Status
    sample_id: str | None = None
    detail: str | None = None


@dataclass(frozen=True)
class Report:
    outcomes: list[Outcome]
    warnings: list[str]

    def having(self, status: Status) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.status == status]


class PartlyRefused(InputError):
    """Some inputs were refused. The others are stored, and `report` lists them all."""

    def __init__(self, report: Report) -> None:
        causes = (f"{o.source}: {o.detail}" for o in report.having("refused"))
        super().__init__(listed(causes, most=3))
        self.report = report


@dataclass(frozen=True)
class Neighbor:
    rank: int
    sample_id: str
    case_id: str
    diagnosis: str | None
    divergence: float
    archived: bool = False  # it is the file that was looked up; it does not vote
    same_patient: bool = False  # nor does this


@dataclass(frozen=True)
class Diagnosis:
    diagnosis: str
    probability: float


@dataclass(frozen=True)
class Matches:
    neighbors: list[Neighbor]
    diagnoses: list[Diagnosis]
    warnings: list[str]
    markers: list[list[str]] = field(default_factory=list)  # that each tube was compared on
    populations: list[dict[str, Any]] = field(default_factory=list)  # as in `populations`
    calls: list[dict[str, Any]] = field(default_factory=list)  # of each CLASSIF1 classifier


@dataclass(frozen=True)
class Removal:
    sample_ids: list[str]
    case_ids: list[str]
    warnings: list[str]


@dataclass(frozen=True)
class Info:
    format: int
    patients: int
    cases: int
    samples: int
    events: int
    panels: list[dict[str, Any]]
    diagnoses: list[dict[str, Any]]
    flags: list[dict[str, Any]]


@dataclass(frozen=True)
class GateEvaluation:
    samples: list[dict[str, Any]]
    summary: list[dict[str, Any]]
    replicates: list[dict[str, Any]]
    warnings: list[str]


@dataclass(frozen=True)
class Training:
    balanced_accuracy: float  # cross-validated by patient, with all selection inside the folds
    learning_accuracy: float
    cross_validated: list[dict[str, Any]]  # confusion matrices, in percent of each true class
    learning: list[dict[str, Any]]
    columns: list[str]
    warnings: list[str]


@dataclass(frozen=True)
class Comparison:
    shared_columns: int
    mask_agreement: float  # the share of the columns of either that both have, with equal signs
    call_agreement: float | None
    cases: int  # that both have called
    references_differ: bool | None
    columns: list[dict[str, Any]]


def grouped(notes: dict[str, list[str]]) -> list[str]:
    """Each sample's notes as warnings, with a line for all the samples that share one."""
    samples: dict[str, list[str]] = {}
    for sample, own in notes.items():
        for note in own:
            samples.setdefault(note, []).append(sample)
    return [f"{listed(names, most=3)}: {note}" for note, names in samples.items()]
