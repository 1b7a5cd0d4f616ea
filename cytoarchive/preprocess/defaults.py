"""Choose a new file's options from what the user gave and what the archive holds.

`add` and `lookup` both call `choose_options`, so that they read a file in the same way:

    with store.reading() as db:
        defaults = load_defaults(db)  # once for many files; it can be sent to a worker
    chosen = choose_options(raw, given, definitions.rules, defaults)
    sample = preprocess(raw, chosen.options, definitions.rules)

What the user gave always holds. The rest is chosen as follows:

- The values are raw or transformed as `form.stain_shape` finds, unless the user has said otherwise
  for archived files like this one. If neither tells, the file is refused with a question.
- A range that is not stated, and the scale of transformed values, are as `choose_scales` gives
  them.
- Raw values get logicle if the archived samples of the most similar panel have it.
- A range that was set for most specimens of the same protocol and instrument is set again.
- Only `lookup` guesses, since it stores nothing. It takes the scale of another panel, and the
  spillover matrix or marker names that were given to all specimens of that protocol and instrument.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from cytoarchive.formats.keywords import acquisition
from cytoarchive.methods.cytometry import transforms
from cytoarchive.methods.cytometry.markers import Naming, Rules, name_channels
from cytoarchive.methods.cytometry.shape import Form, Shape
from cytoarchive.preprocess.form import likeliest_form, stain_shape, stain_size, stated_form
from cytoarchive.preprocess.options import GivenOptions, SampleOptions
from cytoarchive.preprocess.panel_scale import OVERSHOOT, choose_scales, is_near
from cytoarchive.preprocess.panels import is_related_panel, is_same_panel, shared_markers
from cytoarchive.preprocess.raw import RawSample
from cytoarchive.preprocess.sample import preprocess
from cytoarchive.store.sample_options import PanelTransform, options_by_protocol, raw_panels
from cytoarchive.store.scales import PanelFacts, ScaleFacts, load_scale_facts
from cytoarchive.store.sql import Db

QUESTION = (
    "are its values raw, or were they transformed already? Their distribution does not show which. "
    "Give --transform arcsinh if they are raw, or --transform none if they are transformed"
)


@dataclass(frozen=True)
class ArchiveDefaults:
    """What an archive's samples imply for new files. The default is that of an empty archive."""

    scale_facts: Sequence[PanelFacts] = ()
    raw_panels: Sequence[PanelTransform] = ()
    protocols: Mapping[str, SampleOptions] = field(default_factory=dict)  # what each passes on


@dataclass(frozen=True)
class ChosenOptions:
    options: SampleOptions
    notes: list[str]  # what was inherited or guessed, for the user
    mismatch: str | None = None  # why the file cannot be read without another option


def load_defaults(db: Db) -> ArchiveDefaults:
    """Read what `choose_options` needs from the catalog."""
    protocols = {name: _inheritable(counts) for name, counts in options_by_protocol(db).items()}
    return ArchiveDefaults(list(load_scale_facts(db).values()), raw_panels(db), protocols)


def choose_options(
    raw: RawSample,
    given: GivenOptions,
    rules: Rules,
    defaults: ArchiveDefaults,
    *,
    guess: bool = False,
) -> ChosenOptions:
    """Return the options for a file that is not in the archive. This reads and changes nothing.

    `given` must hold only what the user really gave. If the result has a `mismatch`, the caller
    refuses the file with it. `guess` is for `lookup`: it lets a file follow other panels.
    """
    inherited = defaults.protocols.get(raw.protocol, SampleOptions())
    if not guess:
        inherited = replace(inherited, markers={}, spillover="file")
    naming = name_channels(raw.channels, rules, given.applied_to(inherited).markers)
    archived = _panel_to_follow(list(naming.compared), defaults.scale_facts, guess)

    shape, form = stain_shape(raw, naming), stated_form(raw, given.applied_to(SampleOptions()))
    if form is None:
        form = _archived_form(raw, naming, shape, archived)
        if form is None and shape == "unclear":
            return ChosenOptions(given.applied_to(SampleOptions()), [], QUESTION)
        if form and (form != likeliest_form(shape) or shape == "unclear"):
            inherited = replace(inherited, transform="arcsinh" if form == "raw" else "none")
        form = form or likeliest_form(shape)
    if form == "transformed":  # A matrix or a range for raw values must not be applied to these.
        inherited = SampleOptions(inherited.transform, markers=inherited.markers)
    elif inherited.range and not _fits_range(raw, naming, inherited.range):
        inherited = replace(inherited, range=None)

    options = given.applied_to(inherited)
    if given.transform in (None, "auto"):
        follows_logicle = form == "raw" and _follows_logicle(naming, defaults.raw_panels)
        options = replace(options, transform="logicle" if follows_logicle else inherited.transform)
    options = replace(options, form=form)
    if archived.samples and not (shape == "raw" and form == "raw" and _states_range(raw, naming)):
        options = _with_panel_scale(raw, options, rules, archived)
    return ChosenOptions(options, _inheritance_notes(inherited, given))


def _inheritable(counts: Mapping[str, int]) -> SampleOptions:
    """Return what a new file may inherit, given the count of each set of a protocol's options."""
    archived = [SampleOptions.from_json(text) for text in counts]
    ranges = Counter[float | None]()
    for options, n_samples in zip(archived, counts.values(), strict=True):
        ranges[None if options.transform == "none" else options.range] += n_samples
    first = archived[0]
    same_matrix = all(options.spillover == first.spillover for options in archived)
    # Files without marker names have one protocol, whatever they were stained with.
    same_markers = all(options.markers == first.markers for options in archived)
    return SampleOptions(
        spillover=first.spillover if same_matrix else "file",
        range=max(ranges, key=lambda top: (ranges[top], top or 0)),
        markers=first.markers if same_markers else {},
    )


def _panel_to_follow(markers: list[str], panels: Sequence[PanelFacts], guess: bool) -> PanelFacts:
    """Return the scale facts of the file's panel or, with `guess`, of the most similar panel."""
    is_usable = is_related_panel if guess else is_same_panel
    return max(
        (panel for panel in panels if is_usable(markers, panel.markers)),
        key=lambda panel: _similarity(markers, panel.markers, panel.samples.total()),
        default=PanelFacts(tuple(markers), Counter(), set()),
    )


def _similarity(markers: list[str], other: Sequence[str], n_samples: int) -> tuple[bool, int, int]:
    """Rank a panel to follow: the same panel, then the most markers shared, then the largest."""
    return is_same_panel(markers, other), len(shared_markers(markers, other)), n_samples


def _archived_form(
    raw: RawSample, naming: Naming, shape: Shape, archived: PanelFacts
) -> Form | None:
    """Return the form of the archived files that are like this one, if they all have one form.

    Unless the shape is unclear, only a form that the user stated can overrule it.
    """
    instrument = acquisition(raw.data_set.keywords).instrument
    alike = [one for one in archived.samples if one.instrument == instrument]
    if shape != "unclear":
        alike = [one for one in alike if one.shape == shape]
        if not all(one.is_form_stated for one in alike):
            return None
    if not alike:
        return None
    size = stain_size(raw, naming)
    if shape in ("unclear", "raw", "probably raw"):  # Raw values can be of any size.
        alike = [one for one in alike if one.form == "raw" or is_near(size, one.size or size)]
    else:
        alike = [one for one in alike if is_near(size, one.size)]
    forms = {one.form for one in alike}
    return forms.pop() if len(forms) == 1 else None


def _follows_logicle(naming: Naming, panels: Sequence[PanelTransform]) -> bool:
    markers = list(naming.compared)
    related = [panel for panel in panels if is_related_panel(markers, panel.markers)]
    if not related:
        return False
    best = max(related, key=lambda panel: _similarity(markers, panel.markers, panel.n_samples))
    return best.transform == "logicle"


def _states_range(raw: RawSample, naming: Naming) -> bool:
    ranges = [raw.channels[i].range for i in naming.compared.values()]
    credible = [top for top in ranges if top and transforms.is_instrument_range(top)]
    return 0 < len(credible) == len(ranges) and _fits_range(raw, naming, max(credible))


def _fits_range(raw: RawSample, naming: Naming, top: float) -> bool:
    """Tell whether raw values can be from an instrument with this range."""
    linear = (i for i in naming.compared.values() if not raw.channels[i].decades)
    return all(
        transforms.bulk_maximum(raw.subsample[i, ::16]) / raw.channels[i].gain <= OVERSHOOT * top
        for i in linear
    )


def _with_panel_scale(
    raw: RawSample, options: SampleOptions, rules: Rules, archived: PanelFacts
) -> SampleOptions:
    """Return the options with the scale that the file would have among the archived samples."""
    scale_facts = preprocess(raw, options, rules).scale_facts
    chosen = choose_scales(archived.samples + Counter([scale_facts]))
    result = chosen[scale_facts]
    # If the file would move archived samples to another top, it takes theirs, so that it can be
    # compared with them now. Once it is stored, they all move together.
    tops = [
        top
        for other, top in archived.tops
        if top and chosen[other] == result and _can_share_top(scale_facts, other, top)
    ]
    return replace(options, form=result.form, assumed_top=max(tops, default=result.top))


def _can_share_top(new: ScaleFacts, archived: ScaleFacts, top: float) -> bool:
    if archived.form == "transformed":
        return True
    return new.instrument == archived.instrument and (new.reach or 0) <= OVERSHOOT * top


def _inheritance_notes(inherited: SampleOptions, given: GivenOptions) -> list[str]:
    names = [
        name
        for name, value in vars(given).items()
        if value is None and getattr(inherited, name) != getattr(SampleOptions(), name)
    ]
    if not names:
        return []
    return [f"it is given the {' and '.join(names)} set for archived files like it"]
