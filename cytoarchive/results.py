"""What the archive's methods return, where that is not a table."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from cytoarchive.errors import InputError, listed
from cytoarchive.result_rows import (
    CalibrationRow,
    CallRow,
    ClassPercentRow,
    ConfusionRow,
    DiagnosisCountRow,
    FeatureComparisonRow,
    FlagCountRow,
    GateScoreRow,
    GateSummaryRow,
    PanelCountRow,
    PopulationRow,
    ReplicateRow,
)
from cytoarchive.tabular import TabularResult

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
    """What happened to one file, one row of a sheet, or one sample.

    Attributes
    ----------
    source
        The file or the sheet's row. For an export, it is the file that was written.
    status
        `added`, `present` (the same bytes are archived), `duplicate` (the same events are),
        `skipped`, `refused`, `annotated`, `rebuilt` or `exported`.
    sample_id
        The sample, if there is one.
    detail
        More about the status, such as the cause of a refusal.
    """

    source: str
    status: Status
    sample_id: str | None = None
    detail: str | None = None


@dataclass(frozen=True)
class Overwrite:
    """A value that a sheet has replaced.

    Attributes
    ----------
    case_id
        The case that had the value.
    sample_id
        The sample, if the value is one sample's.
    field
        The column.
    old
        The earlier value, as text.
    new
        The present value, as text, or None if it was cleared.
    """

    case_id: str
    sample_id: str | None
    field: str
    old: str
    new: str | None

    def __str__(self) -> str:
        sample = f", sample {self.sample_id}" if self.sample_id else ""
        new = "no value" if self.new is None else f"'{self.new}'"
        return f"case {self.case_id}{sample}: {self.field} changes from '{self.old}' to {new}"


@dataclass(frozen=True, repr=False)
class Report(TabularResult):
    """What a method that changes or exports samples has done.

    Attributes
    ----------
    outcomes
        What happened to each file, row or sample.
    warnings
        What you should know about the result.
    overwritten
        Each value that a sheet has replaced. `warnings` has a line for each, too.
    """

    outcomes: list[Outcome]
    warnings: list[str]
    overwritten: list[Overwrite] = field(default_factory=list)

    def having(self, status: Status) -> list[Outcome]:
        """Select the outcomes with one status.

        Parameters
        ----------
        status : str
            A status of `Outcome`, such as `refused`.

        Returns
        -------
        list of Outcome
            Those outcomes, in their order.
        """
        return [outcome for outcome in self.outcomes if outcome.status == status]


class PartlyRefused(InputError):
    """Some inputs were refused, and the others are stored.

    Parameters
    ----------
    report : Report
        The outcome of every input. It is kept as the attribute `report`.
    """

    def __init__(self, report: Report) -> None:
        causes = (f"{o.source}: {o.detail}" for o in report.having("refused"))
        super().__init__(listed(causes, most=3))
        self.report = report

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.report,), vars(self)


@dataclass(frozen=True)
class Region:
    """A group of similar events that two compared tubes are described by.

    Attributes
    ----------
    phenotype
        The markers' levels at the centre of the group.
    percent_here, percent_there
        The group as a percentage of the searched tube's events, and of the neighbour's.
    """

    phenotype: str
    percent_here: float
    percent_there: float

    def __str__(self) -> str:
        return f"{self.phenotype} ({self.percent_here:g}% here, {self.percent_there:g}% there)"


@dataclass(frozen=True)
class Reasons:
    """How a neighbour's tube resembles the searched tube, and how it differs.

    Attributes
    ----------
    text
        The other attributes as a few sentences.
    agree
        The markers whose values are alike in both tubes.
    differ
        How each other marker is in the neighbour, such as `brighter`. The most different is first.
    shared_regions, differing_regions
        The main groups of events that both tubes have, and those in which they differ.
    """

    text: str
    agree: list[str]
    differ: dict[str, str]
    shared_regions: list[Region]
    differing_regions: list[Region]


@dataclass(frozen=True)
class Tube:
    """One tube of a neighbour, compared with one searched tube.

    Attributes
    ----------
    searched
        The searched tube: a file's name, a sample's id, or `the events` for an array.
    sample_id
        The neighbour's tube.
    markers
        The markers on which the two were compared.
    divergence
        How different the two are. 0 means that they are the same.
    added
        The part of the divergence that stands for markers which the neighbour lacks.
    reasons
        Why they are near. None with `reasons=False`, and after the 50th neighbour.
    """

    searched: str
    sample_id: str
    markers: list[str]
    divergence: float
    added: float
    reasons: Reasons | None

    def __str__(self) -> str:
        return f"{self.sample_id} on {len(self.markers)} markers"


@dataclass(frozen=True)
class Neighbor:
    """One of the nearest samples or cases.

    Attributes
    ----------
    rank
        1 for the nearest.
    sample_id, case_id
        The sample, and its case.
    diagnosis
        The case's diagnosis, with its state of disease.
    divergence
        How different it is from what was searched. With several tubes, it is their mean.
    archived
        True if this is the archived copy of the searched file. It does not vote.
    same_patient
        True if it is from the searched patient. It does not vote.
    counts_as
        The diagnosis that it votes for, or None if it has none to vote for.
    tubes
        Each pair of tubes that was compared.
    typed_diagnosis
        The diagnosis as it was written in the sheet.
    """

    rank: int
    sample_id: str
    case_id: str
    diagnosis: str | None
    divergence: float
    archived: bool = False
    same_patient: bool = False
    counts_as: str | None = None
    tubes: list[Tube] = field(default_factory=list)
    typed_diagnosis: str | None = None


@dataclass(frozen=True)
class Diagnosis:
    """One probable diagnosis.

    Attributes
    ----------
    diagnosis
        A diagnosis that some archived cases count as.
    probability
        From 0 to 1. It holds for this archive's mix of cases.
    """

    diagnosis: str
    probability: float


SkipCause = Literal["other scale", "missing markers"]


@dataclass(frozen=True)
class NotCompared:
    """Archived cases that a search could not compare with any of its tubes, for one reason.

    Attributes
    ----------
    cause
        `other scale` or `missing markers`.
    reason
        The cause in words.
    n_cases, case_ids
        The number of such cases, and the ids of up to 200.
    """

    cause: SkipCause
    reason: str
    n_cases: int
    case_ids: list[str]


@dataclass(frozen=True, repr=False)
class Matches(TabularResult):
    """The result of a search for the nearest cases.

    Attributes
    ----------
    neighbors
        The nearest samples or cases, the nearest first.
    diagnoses
        The probable diagnoses, the most probable first. It is empty if they are withheld.
    warnings
        What you should know about the result.
    close_match
        Whether any patient is near enough to judge by. None if there are too few to tell.
    markers
        For each searched tube, the markers on which it was compared.
    populations
        What the archive's gates find in the tubes. Only `lookup` gives this.
    calls
        What each CLASSIF1 classifier says of the case. Only `lookup` gives this.
    dots
        Some events of each tube, encoded for the web pages. Only with `dots=True`.
    not_compared
        The archived cases that could not be compared, and why.
    withheld
        Why `diagnoses` is empty although some patients voted.
    figure
        The plot, with `plot=True`.
    """

    neighbors: list[Neighbor]
    diagnoses: list[Diagnosis]
    warnings: list[str]
    close_match: bool | None = None
    markers: list[list[str]] = field(default_factory=list)
    populations: list[PopulationRow] = field(default_factory=list)
    calls: list[CallRow] = field(default_factory=list)
    dots: dict[str, Any] = field(default_factory=dict)
    not_compared: list[NotCompared] = field(default_factory=list)
    withheld: str | None = None
    figure: Figure | None = None


@dataclass(frozen=True)
class Hit:
    """How many events of one sample have a phenotype.

    Attributes
    ----------
    case_id, sample_id, diagnosis
        The case, the sample, and the case's diagnosis.
    percent, count
        The events with the phenotype, as a percentage of the denominator and as a number.
    denominator, denominator_count
        What the percentage is of, and its number of events.
    status
        `found`, `below` or `not measured`. A sample that is not measured has no numbers.
    gate
        The condition on `events` that was counted.
    reason
        Why the sample is not measured.
    """

    case_id: str
    sample_id: str
    diagnosis: str | None
    percent: float | None
    count: int | None
    denominator: str
    denominator_count: int | None
    status: str
    gate: str | None
    reason: str | None = None


@dataclass(frozen=True, repr=False)
class Found(TabularResult):
    """The result of a search for a phenotype.

    Attributes
    ----------
    hits
        The samples that reach the minimum percentage, the highest first.
    below
        The samples that do not reach it.
    not_measured
        The samples in which the phenotype cannot be counted, such as those that lack a marker.
    warnings
        What you should know about the result.
    """

    hits: list[Hit]
    below: list[Hit]
    not_measured: list[Hit]
    warnings: list[str]


@dataclass(frozen=True)
class HeldOut:
    """The search for one case among the cases of all other patients.

    Attributes
    ----------
    case_id, label
        The case, and its true label.
    nearest_case, nearest_label, divergence
        The nearest case, its label, and how different it is.
    probable_label, probability
        The most probable label, and its probability. None if only one label could vote.
    close_match
        False if no other patient is near enough to judge by.
    average_precision
        A score of the whole ranking, from 0 to 1. None if no other patient has the label.
    """

    case_id: str
    label: str
    nearest_case: str
    nearest_label: str
    divergence: float
    probable_label: str | None
    probability: float | None
    close_match: bool
    average_precision: float | None


@dataclass(frozen=True, repr=False)
class Evaluation(TabularResult):
    """How well the search finds cases with the same label.

    Attributes
    ----------
    label
        The column that was predicted.
    n_cases
        The number of cases that were scored.
    n_left_out
        The number of cases that could not be wrong, or had no other patient to be compared with.
    accuracy, balanced_accuracy
        How often the nearest neighbour has the right label: over all cases, and as a mean over
        the labels.
    mean_average_precision
        The mean of the cases' `average_precision`.
    vote_accuracy
        How often the most probable label is right.
    calibration_error
        The mean gap between that label's probability and how often it is right, among the cases
        with a close match.
    no_close_match
        The share of cases without a close match.
    confusion
        The number of cases with each pair of true and nearest label.
    calibration
        The probability against how often it is right, in up to ten bins.
    cases
        The result for each scored case.
    warnings
        What you should know about the result.
    """

    label: str
    n_cases: int
    n_left_out: int
    accuracy: float
    balanced_accuracy: float
    mean_average_precision: float | None
    vote_accuracy: float
    calibration_error: float | None
    no_close_match: float
    confusion: list[ConfusionRow]
    calibration: list[CalibrationRow]
    cases: list[HeldOut]
    warnings: list[str]


@dataclass(frozen=True, repr=False)
class Removal(TabularResult):
    """What was erased or, in a dry run, what would be.

    Attributes
    ----------
    sample_ids, case_ids
        The samples, and the cases.
    warnings
        What you should know about the result.
    """

    sample_ids: list[str]
    case_ids: list[str]
    warnings: list[str]


@dataclass(frozen=True)
class Fault:
    """One thing that is wrong in an archive.

    Attributes
    ----------
    item
        A file's path in the archive, or the name of something in the catalog.
    samples
        The ids of the samples that it affects, as text.
    cause
        What is wrong, and how to mend it if that is known.
    """

    item: str
    samples: str | None
    cause: str


@dataclass(frozen=True, repr=False)
class Verification(TabularResult):
    """The result of checking an archive.

    Attributes
    ----------
    files
        The number of files that were checked.
    faults
        What is wrong. It is empty if the archive is sound.
    """

    files: int
    faults: list[Fault]


@dataclass(frozen=True, repr=False)
class Backup(TabularResult):
    """What a backup has done, in numbers of files.

    Attributes
    ----------
    files
        The files that the archive has, besides its catalog and reports.
    copied
        The files that were copied this time.
    deleted
        The files of the earlier copy that the archive no longer has.
    checked
        The files of the earlier copy that were read again, to check them.
    mended
        Those of the checked files that were damaged, and were copied again.
    """

    files: int
    copied: int
    deleted: int
    checked: int = 0
    mended: int = 0


@dataclass(frozen=True, repr=False)
class Info(TabularResult):
    """What an archive holds.

    Attributes
    ----------
    format
        The version of the archive's format.
    patients, cases, samples, events
        The number of each.
    panels
        The number of samples with each panel.
    diagnoses
        The number of cases with each diagnosis.
    flags
        The number of samples with each quality flag.
    """

    format: int
    patients: int
    cases: int
    samples: int
    events: int
    panels: list[PanelCountRow]
    diagnoses: list[DiagnosisCountRow]
    flags: list[FlagCountRow]


@dataclass(frozen=True, repr=False)
class GateEvaluation(TabularResult):
    """How well a trained gate does on samples that it was not trained on.

    Attributes
    ----------
    samples
        The scores of each held-out sample.
    summary
        Each score over all those samples.
    replicates
        How much the percentages vary in each group of replicates.
    warnings
        What you should know about the result.
    figure
        The plot of the events where the gate and the labels disagree, with `plot=True`.
    """

    samples: list[GateScoreRow]
    summary: list[GateSummaryRow]
    replicates: list[ReplicateRow]
    warnings: list[str]
    figure: Figure | None = None


@dataclass(frozen=True, repr=False)
class Training(TabularResult):
    """How well a new CLASSIF1 classifier does.

    Attributes
    ----------
    balanced_accuracy
        The mean over the classes of the share that is called right. It is cross-validated by
        patient, and the features are chosen again in each fold.
    learning_accuracy
        The same on the cases that it learned from, where it is too high.
    cross_validated, learning
        The two confusion matrices. A row has `true class`, `cases`, and the percentage of those
        cases with each call, under a key such as `AML %` or `unclassified %`.
    columns
        The features that were kept.
    warnings
        What you should know about the result.
    """

    balanced_accuracy: float
    learning_accuracy: float
    cross_validated: list[ClassPercentRow]
    learning: list[ClassPercentRow]
    columns: list[str]
    warnings: list[str]


@dataclass(frozen=True, repr=False)
class Comparison(TabularResult):
    """How two CLASSIF1 classifiers agree.

    Attributes
    ----------
    shared_columns
        The number of features that both have.
    mask_agreement
        Of the features that either has, the share that both have with the same signs.
    call_agreement, cases
        The share of equal calls among the cases that both have called, and the number of those
        cases. The share is None unless both classifiers are in the archive.
    references_differ
        Whether the reference groups differ in any shared feature. None if no feature is shared.
    columns
        The comparison of each shared feature.
    """

    shared_columns: int
    mask_agreement: float
    call_agreement: float | None
    cases: int
    references_differ: bool | None
    columns: list[FeatureComparisonRow]


def grouped(notes: dict[str, list[str]]) -> list[str]:
    """Turn each sample's notes into warnings. Samples with the same note share one warning."""
    samples: dict[str, list[str]] = {}
    for sample, sample_notes in notes.items():
        for note in sample_notes:
            samples.setdefault(note, []).append(sample)
    return [f"{listed(names, most=3)}: {note}" for note, names in samples.items()]
