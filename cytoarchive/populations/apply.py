"""Work out a tube's populations: by rule, from labels, by a SQL condition and by trained gates."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

from cytoarchive.errors import DamageError, InputError
from cytoarchive.methods.cytometry.cleanup import Rule, cleanup_rules
from cytoarchive.methods.cytometry.membership import (
    UNKNOWN,
    Membership,
    Reservoir,
    population_names,
)
from cytoarchive.preprocess.sample import PreprocessedSample
from cytoarchive.store.catalog import memory
from cytoarchive.store.definitions import Condition, Definitions, Labels, TrainedGate
from cytoarchive.store.files import matches

COUNT_GAP = 0.005  # the share by which our count may differ from FlowJo's, which bins events


@dataclass
class Frame:
    """Some events of a tube, with the populations that are worked out so far."""

    event: NDArray
    linear: NDArray  # channels by events
    columns: dict[str, NDArray | Membership] = field(default_factory=dict)
    masks: dict[str, NDArray] = field(default_factory=dict)  # by population, in lower case

    def within(self, parent: str | None) -> NDArray:
        return self.masks[parent.lower()] if parent else np.ones(len(self.event), bool)

    def add(self, name: str, members: Membership) -> None:
        self.columns[name] = members
        self.masks |= {own.lower(): mask for own, mask in members.masks(name).items()}


@dataclass(frozen=True)
class Step:
    name: str
    source: str
    run: Callable[[Frame], Membership]
    classes: tuple[str, ...] | None = None
    parent: str | None = None
    version: int | None = None
    stated_count: int | None = None
    warning: str | None = None


class Populations:
    """Fitted to the tube's subsample when it is made; `frames` then covers all of its events."""

    def __init__(
        self, tube: PreprocessedSample, definitions: Definitions, locate: Callable[[str], Path]
    ) -> None:
        self.tube, self.steps = tube, list[Step]()
        self.subsample = Frame(tube.raw.picked, tube.subsample)
        self._counts, self._totals = Counter[str](), Counter[str]()
        taken = {name.lower() for name in definitions.kinds}
        if clash := [n.column for n in tube.naming.names if n.column.lower() in taken]:
            raise InputError(
                f"its channel {clash[0]} has the name of a population; drop that first"
            )
        imported = definitions.labels.get(tube.raw.key, ())
        if tube.transform != "none":
            for name, rule in cleanup_rules(tube.subsample, tube.naming, tube.scales).items():
                if name not in (labels.name.lower() for labels in imported):
                    self._add(_by_rule(name, rule))
        for labels in imported:
            self._add(_from_labels(labels, locate(labels.file), definitions.kinds[labels.name][1]))
        own = [c for c in definitions.conditions if c.key in (None, tube.raw.key)]
        conditions = {c.name: c for c in sorted(own, key=lambda c: c.key is not None)}
        waiting: list[Condition | TrainedGate] = [*conditions.values(), *definitions.gates.values()]
        while (left := [one for one in waiting if not self._try(one)]) and len(left) < len(waiting):
            waiting = left  # one may need another's population

    def frames(self) -> Iterator[Frame]:
        start, self._counts, self._totals = 0, Counter(), Counter()
        for linear in self.tube.chunks():
            frame = Frame(
                np.arange(start, start := start + linear.shape[1], dtype=np.int64), linear
            )
            for step in self.steps:
                frame.add(step.name, step.run(frame))
            for step in self.steps:
                counted, members = frame.within(step.parent), frame.columns[step.name]
                if isinstance(members, Membership) and members.classes is None:
                    counted = counted & (members.codes != UNKNOWN)
                self._totals[step.name] += int(np.count_nonzero(counted))
            self._counts.update({name: int(np.count_nonzero(m)) for name, m in frame.masks.items()})
            yield frame

    def rows(self) -> list[dict[str, Any]]:
        """For `stored.populations`, once `frames` has been gone through."""
        rows = []
        for step in self.steps:
            total = self._totals[step.name]
            for name, own in zip(
                population_names(step.name, step.classes), step.classes or [None], strict=True
            ):
                count = self._counts[name.lower()]
                rows.append(
                    {"population": name, "name": step.name, "class": own, "parent": step.parent}
                    | {
                        "count": count,
                        "total": total,
                        "source": step.source,
                        "version": step.version,
                    }
                    | {"stated_count": step.stated_count}
                    | {"warning": step.warning or _count_gap(count, step.stated_count)}
                )
        return rows

    def _add(self, step: Step) -> None:
        self.subsample.add(step.name, step.run(self.subsample))
        self.steps.append(step)

    def _try(self, wanted: Condition | TrainedGate) -> bool:
        """Add it, if the tube has what it needs."""
        parent = wanted.parent if isinstance(wanted, Condition) else wanted.model.parent
        if parent and parent.lower() not in self.subsample.masks:
            return False
        if isinstance(wanted, TrainedGate):
            model = wanted.model
            if model.transform != self.tube.transform or not self.tube.has(model.channels):
                return False
            self._add(_by_gate(wanted, self.tube, self.subsample))
            return True
        try:
            self._add(_by_condition(wanted, self.tube))
        except duckdb.BinderException:
            return False
        return True


class Drawn:
    """A fair draw of linear values from each of several populations, gathered frame by frame."""

    def __init__(self, tube: PreprocessedSample, names: Iterable[str], size: int) -> None:
        self.reservoirs = {name.lower(): Reservoir(size, len(tube.channels)) for name in names}
        self._rng = np.random.default_rng(int(tube.raw.key, 16))

    def offer(self, frame: Frame, masks: Mapping[str, NDArray]) -> None:
        priorities = self._rng.random(len(frame.event) if self.reservoirs else 0)
        for name, reservoir in self.reservoirs.items():
            reservoir.offer(frame.linear, masks[name], priorities)

    def events(self, name: str) -> NDArray:
        return self.reservoirs[name.lower()].events


def columns_of(
    frame: Frame, tube: PreprocessedSample, scaled: bool = False
) -> Mapping[str, NDArray | Membership]:
    """As in `events`."""
    rows = zip(tube.naming.names, tube.scales, frame.linear, strict=True)
    channels = {name.column: scale(row) if scaled else row for name, scale, row in rows}
    return {"event": frame.event, **channels, **frame.columns}


def _by_rule(name: str, rule: Rule) -> Step:
    def run(frame: Frame) -> Membership:
        with np.errstate(over="ignore", invalid="ignore"):
            return Membership(rule(frame.linear).view(np.int8))

    return Step(name, "rule", run)


def _from_labels(labels: Labels, path: Path, classes: tuple[str, ...] | None) -> Step:
    """`classes` are those of all samples, so that one that this sample lacks counts 0."""
    if not path.is_file() or not matches(labels.file, path):
        raise DamageError(f"{path}: it is missing or altered; run `verify`")
    codes = np.load(path)
    if classes and labels.classes:
        codes = np.array([*map(classes.index, labels.classes), UNKNOWN], np.int16)[codes]
    blank = 0 if classes else np.count_nonzero(codes == UNKNOWN)
    warning = f"{blank:,} events have no label, and are not counted" if blank else None

    def run(frame: Frame) -> Membership:
        return Membership(codes[frame.event], classes)

    return Step(
        labels.name, labels.source, run, classes, labels.parent, None, labels.stated_count, warning
    )


def _by_condition(condition: Condition, tube: PreprocessedSample) -> Step:
    from cytoarchive.store.parquet import as_table

    def run(frame: Frame) -> Membership:
        with memory() as db:
            db.register("these events", as_table(columns_of(frame, tube, condition.scaled)))
            db.execute("SET enable_external_access = false; SET lock_configuration = true")
            try:
                query = f'SELECT event FROM "these events" WHERE (\n{condition.text}\n)'
                meeting = db.execute(query).fetchnumpy()["event"]
            except duckdb.BinderException:
                raise
            except duckdb.Error as error:
                raise InputError(
                    f"population {condition.name}: {str(error).splitlines()[0]}"
                ) from None
        inside = np.isin(frame.event, meeting) & frame.within(condition.parent)
        return Membership(inside.view(np.int8))

    return Step(condition.name, "SQL", run, None, condition.parent)


def _by_gate(trained: TrainedGate, tube: PreprocessedSample, subsample: Frame) -> Step:
    model = trained.model

    def events(frame: Frame) -> NDArray:
        scaled = tube.scaled(frame.linear, model.channels)
        return scaled[frame.within(model.parent)] if model.parent else scaled

    def run(frame: Frame) -> Membership:
        inside, n = frame.within(model.parent), len(frame.event)
        codes = np.full(n, 0 if model.classes is None else UNKNOWN, np.int16)
        values = np.full(n, np.nan, np.float32)
        codes[inside], values[inside] = fitted.call(events(frame))
        frame.columns[f"{trained.name}_decision"] = values
        return Membership(codes, model.classes)

    fitted = model.gate.fitted_to(events(subsample))
    warning = fitted.warning(model.channels)
    return Step(
        trained.name, "SVM", run, model.classes, model.parent, trained.version, None, warning
    )


def _count_gap(count: int, stated: int | None) -> str | None:
    if stated is None or abs(count - stated) <= COUNT_GAP * stated:
        return None
    return f"it has {count:,} events, where FlowJo counted {stated:,}"
