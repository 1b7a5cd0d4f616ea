"""The keys of the rows that results hold as dictionaries."""

from typing import Any, NotRequired

# Pydantic, which describes these rows in the HTTP API, needs this TypedDict before Python 3.12.
from typing_extensions import TypedDict

# `class` and `from` are reserved words, so these keys cannot be declared like the others.
_WithClass = TypedDict("_WithClass", {"class": NotRequired[str]})
_WithBounds = TypedDict("_WithBounds", {"from": float, "to": float})


class PopulationRow(TypedDict):
    """What one gate finds in a tube that was looked up, as in the view `populations`.

    Attributes
    ----------
    population, count
        The population's name, and its number of events. None if the gate is for another scale.
    denominator, denominator_count
        The parent population or `all events`, and its number of events.
    percent
        The population as a percentage of the denominator. None if the denominator is empty.
    ci_low, ci_high
        The 95% interval of that percentage. It covers the error of counting only.
    lod_pct, loq_pct
        The limits of detection and of quantification, as percentages of the denominator.
    mrd_status
        `below limit of detection`, `detected, not quantifiable` or `quantified`.
    warning
        Why the result of a trained gate may be wrong for this tube, or why there is no result.
    source, gate
        The kind of gate that made the population, and the gate's name.
    """

    population: str
    count: int | None
    denominator: str
    denominator_count: int | None
    percent: float | None
    ci_low: float | None
    ci_high: float | None
    lod_pct: float | None
    loq_pct: float | None
    mrd_status: str | None
    warning: str | None
    source: str
    gate: str


class CallRow(TypedDict):
    """What one CLASSIF1 classifier says of a case that was looked up.

    Attributes
    ----------
    classifier
        The classifier's name.
    call
        The class. None if too few of the classifier's features have a value.
    coincidence
        The share of the case's values that match the best class's mask.
    votes
        The number of features that have a value.
    reason
        Why no class was chosen, if none was.
    pattern
        The case's sign in each feature: `-`, `0` or `+`, or `.` if it has no value.
    """

    classifier: str
    call: str | None
    coincidence: float | None
    votes: int
    reason: str | None
    pattern: str


class ConfusionRow(TypedDict):
    """How many cases with one label have a nearest neighbour with some label.

    Attributes
    ----------
    label, nearest_label
        The case's label, and that of its nearest neighbour.
    cases
        The number of such cases.
    """

    label: str
    nearest_label: str
    cases: int


class CalibrationRow(_WithBounds):
    """The cases whose most probable label has about the same probability.

    Attributes
    ----------
    from, to
        The lowest and the highest probability of the bin.
    cases
        The number of such cases.
    stated
        Their mean probability.
    right
        The share of them in which that label is right.
    """

    cases: int
    stated: float
    right: float


class PanelCountRow(TypedDict):
    """One panel of the archive, under one transform.

    Attributes
    ----------
    panel_id, markers
        The panel's id, and its markers.
    transform
        How the values are put on the common scale.
    n_samples
        The number of samples.
    """

    panel_id: str | None
    transform: str
    n_samples: int
    markers: list[str]


class DiagnosisCountRow(TypedDict):
    """One diagnosis of the archive.

    Attributes
    ----------
    diagnosis
        The diagnosis. None stands for the cases that have none.
    n_cases
        The number of cases.
    """

    diagnosis: str | None
    n_cases: int


class FlagCountRow(TypedDict):
    """One quality flag of the archive.

    Attributes
    ----------
    flag
        The flag's name.
    n_samples
        The number of samples that have it.
    """

    flag: str
    n_samples: int


class ThresholdRow(TypedDict):
    """One marker's thresholds in one panel, in the units of `events`.

    Attributes
    ----------
    panel_id, marker, scale
        The panel, the marker, and the scale of the samples, such as `arcsinh` or `0-4096`.
    range
        The top of the scale in the samples that these thresholds are for.
    positive_from, dim_to, bright_from
        Where positive starts, where dim ends, and where bright starts.
    guessed
        True if no valley separates negative from positive, and you have set no threshold.
    dim_guessed
        The same for the limits of dim and bright.
    set_by_user
        The names of the thresholds that you have set.
    """

    panel_id: str
    marker: str
    scale: str
    range: float | None
    positive_from: float
    dim_to: float
    bright_from: float
    guessed: bool
    dim_guessed: bool
    set_by_user: list[str]


class StateRow(TypedDict):
    """One value of a column that is read for the state of disease.

    Attributes
    ----------
    column, value
        The column of the case sheet, and the value in it.
    state
        The state that the value gives, or `unknown`.
    n_cases
        The number of cases with the value.
    """

    column: str
    value: str
    state: str
    n_cases: int


class VocabularyRow(TypedDict):
    """One text that has a meaning for the state of disease.

    Attributes
    ----------
    kind
        What the text is: a `value`, a `column` or a `diagnosis`.
    text, meaning
        The text, and what it is read as.
    only_in
        The column, or the kind of column, in which a value has this meaning. None means all.
    source
        `user` or `built in`.
    """

    kind: str
    text: str
    meaning: str
    only_in: str | None
    source: str


class MapPointRow(TypedDict):
    """One sample on the FINE map.

    Attributes
    ----------
    index_id, panel_id, markers
        The index that the map is of, its panel, and its markers.
    sample_id, case_id
        The sample, and its case.
    x, y
        The sample's place.
    value
        The sample's value in the column that colours the map.
    """

    index_id: str
    panel_id: str
    markers: list[str]
    sample_id: str
    case_id: str
    x: float
    y: float
    value: object


class ReportListingRow(TypedDict):
    """One report that can be run.

    Attributes
    ----------
    name
        The name that `Archive.report` takes.
    title, note
        What the report says of itself. If its file cannot be read, `note` says why.
    parameters
        Each parameter's default, or None if it has none.
    """

    name: str
    title: str
    note: str
    parameters: dict[str, str | None]


class ModelVersionRow(TypedDict):
    """The version of one model when a report was made.

    Attributes
    ----------
    kind
        `gate`, `classifier` or `index`.
    name, version
        The model's name, and its version.
    """

    kind: str
    name: str
    version: str


class BatchEffectRow(TypedDict):
    """How strongly one column determines the nearest neighbours.

    Attributes
    ----------
    column, n_values
        The column, and the number of its different values. Dates are grouped by month.
    same_as_nearest
        How often the nearest sample of another patient has the same value.
    chance
        How often a random sample would have it.
    by_diagnosis
        How often a random sample with that neighbour's diagnosis would have it.
    strength
        0 at chance, and 1 if the value is always the same.
    """

    column: str
    n_values: int
    same_as_nearest: float | None
    chance: float | None
    by_diagnosis: float | None
    strength: float | None


class GateScoreRow(_WithClass):
    """A gate's scores on one held-out sample. A score is None if its denominator is 0.

    Attributes
    ----------
    sample_id, patient_id
        The sample, and its patient.
    class
        The class that the row is for. Only with `by_class`, for labels with classes.
    sensitivity, specificity, precision, f1
        The scores. Those of several classes are averaged, weighted by the classes' sizes.
    true_pct, predicted_pct
        The percentage of events that the labels select, and that the gate selects. They are
        missing from a row that averages several classes.
    warning
        Why the gate's result may be wrong for this sample.
    """

    sample_id: str
    patient_id: str
    sensitivity: float | None
    specificity: float | None
    precision: float | None
    f1: float | None
    true_pct: NotRequired[float]
    predicted_pct: NotRequired[float]
    warning: str | None


class GateSummaryRow(TypedDict):
    """One score of a gate, over all the held-out samples.

    Attributes
    ----------
    measure
        `sensitivity`, `specificity`, `precision` or `f1`.
    median, lowest
        The median and the lowest score of the samples.
    all_events
        The score of all the samples' events together.
    splits
        The number of random halves of the patients that were scored.
    split_mean, split_low, split_high
        The mean of those scores, and their 2.5th and 97.5th percentiles.
    """

    measure: str
    median: float | None
    lowest: float | None
    all_events: float | None
    splits: int
    split_mean: float | None
    split_low: float | None
    split_high: float | None


class ReplicateRow(_WithClass):
    """How much a population's percentage varies among replicates.

    Attributes
    ----------
    replicates_of, n
        The value that the replicates share, and their number.
    class
        The class that the row is for. Only for labels with classes.
    true_mean, true_sd, true_range
        The mean, SD and range of the percentage, by the labels.
    predicted_mean, predicted_sd, predicted_range
        The same, by the gate.
    """

    replicates_of: str
    n: int
    true_mean: float
    true_sd: float
    true_range: float
    predicted_mean: float
    predicted_sd: float
    predicted_range: float


class FeatureComparisonRow(TypedDict):
    """One feature that two CLASSIF1 classifiers both have.

    Attributes
    ----------
    feature
        The feature's name.
    masks_agree
        Whether both give each disease the same sign.
    low_1, low_2, high_1, high_2
        The thresholds of the first and the second, each divided by its reference group's mean.
    gain
        The second reference group's mean, divided by the first one's.
    p_value, references_differ
        A test of whether the reference groups differ by more than that gain, and its result after
        correction for the number of features.
    """

    feature: str
    masks_agree: bool
    low_1: float
    low_2: float
    high_1: float
    high_2: float
    gain: float
    p_value: float
    references_differ: bool


# These rows have a key for each class of a classifier, so their keys cannot be declared.
ClassPercentRow = dict[str, Any]
MaskRow = dict[str, Any]
