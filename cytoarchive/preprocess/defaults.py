"""Choose a new file's options from what the user gave and what the archive holds.

`add` and `lookup` both call `choose_options`, so that they read a file in the same way:

    with store.reading() as db:
        defaults = load_defaults(db)  # once for many files; it can be sent to a worker
    chosen = choose_options(raw, given, definitions.rules, defaults)
    sample = preprocess(raw, chosen.options, definitions.rules)

What the user gave always holds. The rest is chosen as follows:

- The transform, and the range of a table, are those of the archived samples of the same panel,
  unless the values do not fit them. A new panel takes arcsinh or logicle from a related panel.
- A range that was set for most specimens of the same protocol and instrument is set again.
- A spillover matrix is inherited only if all specimens of that protocol and instrument were given
  the same one.
- Marker names that were set for single samples, and the scale of another panel, are guesses. Only
  `lookup` makes them, since it stores nothing.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from cytoarchive.methods.cytometry import transforms
from cytoarchive.methods.cytometry.markers import Naming, Rules, name_channels
from cytoarchive.methods.cytometry.transforms import Transform
from cytoarchive.methods.fine.sketch import MIN_EVENTS
from cytoarchive.methods.numerics.kmeans import LIMIT
from cytoarchive.preprocess.options import GivenOptions, SampleOptions
from cytoarchive.preprocess.panels import (
    ValueSizes,
    describe_transform,
    is_related_panel,
    is_same_panel,
    shared_markers,
)
from cytoarchive.preprocess.raw import RawSample
from cytoarchive.preprocess.sample import OVERSHOOT, choose_transform, looks_transformed
from cytoarchive.store.indexes import ALL, load_indexes
from cytoarchive.store.sample_options import index_usage, options_by_protocol
from cytoarchive.store.sql import Db, literal


@dataclass(frozen=True)
class PanelScale:
    """The scale of the archived samples that have one panel and one transform."""

    markers: tuple[str, ...]
    transform: Transform
    usual_range: float | None
    sizes: ValueSizes
    n_samples: int


@dataclass(frozen=True)
class ArchiveDefaults:
    """What an archive's samples imply for new files. The default is that of an empty archive."""

    panels: Sequence[PanelScale] = ()
    protocols: Mapping[str, SampleOptions] = field(default_factory=dict)  # what each passes on


@dataclass(frozen=True)
class ChosenOptions:
    options: SampleOptions
    notes: list[str]  # what was inherited or guessed, for the user
    mismatch: str | None = None  # why the values cannot be compared with the archived ones


def load_defaults(db: Db) -> ArchiveDefaults:
    """Read what `choose_options` needs from the catalog."""
    usage = index_usage(db)
    panels = [
        PanelScale(
            markers=scope.markers,
            transform=scope.transform,  # type: ignore[arg-type]
            usual_range=usage[scope.id].usual_range,
            sizes=ValueSizes.of_index(index),
            n_samples=usage[scope.id].n_samples,
        )
        for scope, index in load_indexes(db, f"population = {literal(ALL)}").items()
        if scope.id in usage
    ]
    protocols = {
        protocol: _inheritable([SampleOptions.from_json(text) for text in texts])
        for protocol, texts in options_by_protocol(db, SampleOptions().to_json()).items()
    }
    return ArchiveDefaults(panels, protocols)


def choose_options(
    raw: RawSample,
    given: GivenOptions,
    rules: Rules,
    defaults: ArchiveDefaults,
    *,
    guess: bool = False,
) -> ChosenOptions:
    """Return the options for a file that is not in the archive. This reads and changes nothing.

    `add` calls it for each new sample, leaves `guess` off, derives and stores the sample with
    `options`, and adds `notes` to the sample's notes. `given` must hold only what the user really
    gave: `GivenOptions(**choices(...))`. If there is a `mismatch`, `options` describe the file by
    itself; `add` keeps it and shows the mismatch as a note, and `lookup` refuses it.
    """
    inherited = defaults.protocols.get(raw.protocol, SampleOptions())
    if not guess:
        inherited = replace(inherited, markers={})
    naming = name_channels(raw.channels, rules, given.applied_to(inherited).markers)
    if inherited.range and not _fits_range(raw, naming, inherited.range):
        inherited = replace(inherited, range=None)
    options = given.applied_to(inherited)
    transform = choose_transform(raw, naming, options)
    markers = list(naming.compared)

    mismatches = []
    for panel in _related_panels(markers, defaults.panels):
        same_panel = is_same_panel(markers, panel.markers)
        if panel.transform == "none" and not (same_panel or guess):
            continue
        adapted = _adapt_transform(options, transform, panel, given)
        if mismatch := _mismatch(raw, naming, adapted, panel):
            if same_panel or guess:
                mismatches.append(mismatch)
            continue
        if same_panel or guess:
            adapted = _adapt_range(raw, naming, adapted, panel)
        notes = _inheritance_notes(inherited, given)
        if not same_panel:
            notes += _guess_notes(options, adapted)
        return ChosenOptions(adapted, notes)

    if mismatches and transform == "none":  # A matrix for raw values must not be applied to these.
        inherited = SampleOptions(markers=inherited.markers)
    notes = _inheritance_notes(inherited, given)
    return ChosenOptions(given.applied_to(inherited), notes, next(iter(mismatches), None))


def _inheritable(archived: list[SampleOptions]) -> SampleOptions:
    """Return what a new file may inherit from a protocol's options, given most common first."""
    usual = archived[0]
    same_matrix = all(options.spillover == usual.spillover for options in archived)
    # Files without marker names have one protocol, whatever they were stained with.
    same_markers = all(options.markers == usual.markers for options in archived)
    return SampleOptions(
        spillover=usual.spillover if same_matrix else "file",
        range=usual.range,
        markers=usual.markers if same_markers else {},
    )


def _related_panels(markers: list[str], panels: Sequence[PanelScale]) -> list[PanelScale]:
    """Return the panels to follow, best first: the same panel, most markers shared, largest."""

    def rank(panel: PanelScale) -> tuple[bool, int, int]:
        n_shared = len(shared_markers(markers, panel.markers))
        return is_same_panel(markers, panel.markers), n_shared, panel.n_samples

    related = (panel for panel in panels if is_related_panel(markers, panel.markers))
    return sorted(related, key=rank, reverse=True)


def _adapt_transform(
    options: SampleOptions, transform: Transform, panel: PanelScale, given: GivenOptions
) -> SampleOptions:
    """Give the panel's transform to a file whose `transform` by itself is only the default."""
    if given.transform not in (None, "auto") or transform == panel.transform:
        return options
    if panel.transform == "none" and given.range is None:
        return replace(options, transform="none")
    if panel.transform == "logicle" and transform == "arcsinh":
        return replace(options, transform="logicle")
    return options


def _adapt_range(
    raw: RawSample, naming: Naming, options: SampleOptions, panel: PanelScale
) -> SampleOptions:
    """Give the panel's range to a table of raw values, which states none."""
    if options.range or "$P1R" in raw.data_set.keywords:
        return options
    if panel.transform not in ("arcsinh", "logicle") or not panel.usual_range:
        return options
    if not _fits_range(raw, naming, panel.usual_range):
        return options
    return replace(options, range=panel.usual_range)


def _fits_range(raw: RawSample, naming: Naming, top: float) -> bool:
    """Tell whether the values can be raw ones from an instrument with this range."""
    if looks_transformed(raw, naming, top):
        return False
    linear = (i for i in naming.compared.values() if not raw.channels[i].decades)
    return all(
        transforms.bulk_maximum(raw.subsample[i, ::16]) / raw.channels[i].gain <= OVERSHOOT * top
        for i in linear
    )


def _mismatch(
    raw: RawSample, naming: Naming, options: SampleOptions, panel: PanelScale
) -> str | None:
    """Say why the file, read with these options, is not on the panel's scale, if it is not."""
    transform = choose_transform(raw, naming, options)
    if transform != panel.transform:
        return (
            f"its values are {describe_transform(transform)}, but those of the samples with its "
            f"markers are {describe_transform(panel.transform)}"
        )
    if transform != "none":
        return None
    events = raw.subsample[list(naming.compared.values())].T
    events = events[(np.abs(events) < LIMIT).all(axis=1)]
    if len(events) < MIN_EVENTS:
        return None
    ratio = ValueSizes.of_events(list(naming.compared), events).other_scale_ratio(panel.sizes)
    if ratio is None:
        return None
    return (
        f"its values are about {ratio:.2g} times those of the samples with its markers, which "
        "were transformed before they were added; transform it in the same way"
    )


def _inheritance_notes(inherited: SampleOptions, given: GivenOptions) -> list[str]:
    names = [
        name
        for name, default in vars(SampleOptions()).items()
        if getattr(inherited, name) != default and getattr(given, name) is None
    ]
    if not names:
        return []
    return [f"it is given the {' and '.join(names)} set for archived files like it"]


def _guess_notes(options: SampleOptions, adapted: SampleOptions) -> list[str]:
    if adapted.transform == "none" and options.transform != "none":
        return ["its values are taken to be transformed already, like those of a related panel"]
    if adapted.range != options.range:
        return [f"its range is taken to be {adapted.range:,.0f}, like that of a related panel"]
    return []
