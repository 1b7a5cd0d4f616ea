"""What the archive's methods return, where that is not a table."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from cytoarchive.errors import InputError, listed

if TYPE_CHECKING:
    from matplotlib.figure import Figure
else:
    Figure = Any  # Matplotlib is slow to import, and most results have no figure.

DEFAULT_PATIENTS = "no patient_id was given for some cases, so each counts as another patient"
NO_CLOSE_MATCH = "no close match"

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
class Region:
    phenotype: str  # of the cluster's centre
    percent_here: float  # of the searched tube's events
    percent_there: float

    def __str__(self) -> str:
        return f"{self.phenotype} ({self.percent_here:g}% here, {self.percent_there:g}% there)"


@dataclass(frozen=True)
class Reasons:
    text: str
    agree: list[str]  # markers
    differ: dict[str, str]  # how each is in the neighbour, the most different first
    shared_regions: list[Region]
    differing_regions: list[Region]


@dataclass(frozen=True)
class Tube:
    """A neighbour's tube, beside the one that was searched with."""

    searched: str
    sample_id: str
    markers: list[str]  # that the two were compared on
    divergence: float
    added: float  # the part of the divergence that stands for markers which it lacks
    reasons: Reasons | None


@dataclass(frozen=True)
class Neighbor:
    rank: int
    sample_id: str
    case_id: str
    diagnosis: str | None
    divergence: float
    archived: bool = False  # it is the file that was looked up; it does not vote
    same_patient: bool = False  # nor does this
    counts_as: str | None = None  # the diagnosis that it votes for
    tubes: list[Tube] = field(default_factory=list)
    typed_diagnosis: str | None = None  # as in the sheet


@dataclass(frozen=True)
class Diagnosis:
    diagnosis: str
    probability: float


SkipCause = Literal["other scale", "missing markers"]


@dataclass(frozen=True)
class NotCompared:
    """Archived cases that a search could not compare with any of its tubes, for one reason."""

    cause: SkipCause
    reason: str
    n_cases: int
    case_ids: list[str]  # at most 200


@dataclass(frozen=True)
class Matches:
    neighbors: list[Neighbor]
    diagnoses: list[Diagnosis]
    warnings: list[str]
    close_match: bool | None = None  # None: too few patients to tell
    markers: list[list[str]] = field(default_factory=list)  # that each tube was compared on
    populations: list[dict[str, Any]] = field(default_factory=list)  # as in `populations`
    calls: list[dict[str, Any]] = field(default_factory=list)  # of each CLASSIF1 classifier
    dots: dict[str, Any] = field(default_factory=dict)  # each tube's events, if they were asked for
    not_compared: list[NotCompared] = field(default_factory=list)
    withheld: str | None = None  # why `diagnoses` is empty, although patients voted
    figure: Figure | None = None  # with `plot=True`


@dataclass(frozen=True)
class Hit:
    case_id: str
    sample_id: str
    diagnosis: str | None
    percent: float | None
    count: int | None
    denominator: str
    denominator_count: int | None
    status: str  # `found`, `below` or `not measured`
    gate: str | None  # the thresholds, as a condition on `events`


@dataclass(frozen=True)
class Found:
    hits: list[Hit]
    below: list[Hit]
    not_measured: list[Hit]
    warnings: list[str]


@dataclass(frozen=True)
class HeldOut:
    case_id: str
    label: str
    nearest_case: str
    nearest_label: str
    divergence: float
    probable_label: str | None  # None if only one label could vote
    probability: float | None
    close_match: bool
    average_precision: float | None  # None if no other patient has its label


@dataclass(frozen=True)
class Evaluation:
    label: str
    n_cases: int  # that are scored
    n_left_out: int  # cases that could not have been wrong, or had no other patient to compare with
    accuracy: float  # of the nearest neighbour
    balanced_accuracy: float
    mean_average_precision: float | None
    vote_accuracy: float  # of the most probable label
    calibration_error: float | None  # among the cases with a close match
    no_close_match: float  # the share of cases
    confusion: list[dict[str, Any]]
    calibration: list[dict[str, float]]
    cases: list[HeldOut]
    warnings: list[str]


@dataclass(frozen=True)
class Removal:
    sample_ids: list[str]
    case_ids: list[str]
    warnings: list[str]


@dataclass(frozen=True)
class Fault:
    item: str  # a file's path in the archive, or something in the catalog
    samples: str | None
    cause: str


@dataclass(frozen=True)
class Verification:
    files: int
    faults: list[Fault]


@dataclass(frozen=True)
class Backup:
    files: int
    copied: int
    deleted: int
    checked: int = 0  # files of the earlier copy that were read again
    mended: int = 0  # of those, the damaged ones, which were copied again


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
    figure: Figure | None = None  # with `plot=True`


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
