"""Work out a sample's populations: by cleanup rules, labels and gates of every kind."""

import os
import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

from cytoarchive.errors import DamageError, InputError
from cytoarchive.methods.cytometry.channels import linearise
from cytoarchive.methods.cytometry.cleanup import Rule, cleanup_rules
from cytoarchive.methods.cytometry.membership import (
    UNKNOWN,
    Membership,
    Reservoir,
    population_names,
)
from cytoarchive.methods.gates.engine import GateEngine
from cytoarchive.populations.condition_syntax import columns_in
from cytoarchive.populations.dependencies import (
    ApplicableGate,
    applicable_gates,
    layout_of,
    with_needs,
)
from cytoarchive.populations.scales import withheld_gates
from cytoarchive.populations.shapes import channels_of
from cytoarchive.preprocess.sample import PreprocessedSample
from cytoarchive.store.catalog import memory
from cytoarchive.store.definitions import (
    ComputedGate,
    Condition,
    Definitions,
    Labels,
    StoredShape,
    TrainedGate,
)
from cytoarchive.store.files import matches
from cytoarchive.store.memberships import GateResult, MembershipFile
from cytoarchive.store.sql import Db

# The share by which our count may differ from that of a gate's program, which bins events.
COUNT_GAPS = {"FlowJo": 0.005, "FACSDiva": 0.02}
_threads = threading.local()


@dataclass
class Frame:
    """Some events of a sample, with the populations that are worked out so far."""

    event: NDArray  # their numbers
    stored: NDArray  # as the file has them, channels by events
    linear: NDArray  # the same, compensated and linear
    cleanup: dict[str, Membership]  # the rules' results, even those that labels replace
    gates: dict[str, GateResult] = field(default_factory=dict)
    masks: dict[str, NDArray] = field(default_factory=dict)  # by population, in lower case
    # The parents that the sample lacks and that trained gates have found, by those gates' names.
    learned_parents: dict[str, NDArray] = field(default_factory=dict)
    engine: GateEngine | None = None  # The first shape starts it, and the others share its work.

    def within(self, parent: str | None) -> NDArray:
        return self.masks[parent.lower()] if parent else np.ones(len(self.event), bool)

    def members(self, name: str) -> Membership | None:
        """The result of a gate, whatever the letter case of its name."""
        by_name = {gate.lower(): result.members for gate, result in self.gates.items()}
        return by_name.get(name.lower())


@dataclass(frozen=True)
class FittedGate:
    """A gate that is ready for one sample's events."""

    name: str
    source: str | None  # None: the result is read from the archive, and is not counted again.
    run: Callable[[Frame], GateResult]
    classes: tuple[str, ...] | None = None
    parent: str | None = None
    version: int | None = None
    stated_count: int | None = None
    warning: str | None = None


class SampleGates:
    """The cleanup rules and the gates that apply to one sample, before any is run."""

    def __init__(
        self, sample: PreprocessedSample, definitions: Definitions, is_specimen: bool = True
    ) -> None:
        gate_names = {name.lower() for name in definitions.kinds}
        if clash := [
            name.column for name in sample.naming.names if name.column.lower() in gate_names
        ]:
            raise InputError(
                f"its channel {clash[0]} has the name of a population; drop that first"
            )
        self.sample, self.rules = sample, dict[str, Rule]()
        if sample.transform != "none":
            self.rules = cleanup_rules(sample.subsample, sample.naming, sample.scales)
        self.layout = replace(layout_of(sample, self.rules), is_specimen=is_specimen)
        self.gates = applicable_gates(definitions, sample.raw.key, self.layout)
        self._withheld = withheld_gates(definitions, sample.raw.key, self.layout, self.gates)

    def withheld_rows(self) -> list[dict[str, Any]]:
        """Return the rows for `stored.withheld`."""
        rows = []
        for gate, reason in self._withheld:
            classes = gate.model.classes if isinstance(gate, TrainedGate) else None
            names = population_names(gate.name, classes)
            rows += [
                {
                    "population": population,
                    "name": gate.name,
                    "class": class_name,
                    "parent": gate.parent,
                    "source": source_of(gate),
                    "warning": reason,
                }
                for population, class_name in zip(names, classes or [None], strict=True)
            ]
        return rows


class Populations:
    """A sample's gates, fitted to its subsample. `frames` then applies them to all its events.

    With `wanted`, only these gates and the gates that they need are applied. Of those, the ones in
    `reused` are read from the `stored` file.
    """

    def __init__(
        self,
        available: SampleGates,
        locate: Callable[[str], Path],
        wanted: Iterable[str] | None = None,
        stored: MembershipFile | None = None,
        reused: Collection[str] = (),
    ) -> None:
        self.sample, self._rules, gates = available.sample, available.rules, available.gates
        self._counts, self._totals = Counter[str](), Counter[str]()
        self.subsample = self._frame(
            self.sample.raw.picked, self.sample.raw.subsample, self.sample.subsample
        )
        replaced = {name.lower() for name in gates}  # An expert's debris replaces the rule's.
        self.fitted = [_from_rule(name) for name in self._rules if name not in replaced]
        for fitted in self.fitted:
            _apply(fitted, self.subsample)
        needed = with_needs(gates, gates if wanted is None else wanted)
        for name in (name for name in gates if name in needed):
            if stored and name in reused:
                fitted = _from_archive(name, stored.result(name))
            else:
                fitted = self._fit(gates[name], locate)
            _apply(fitted, self.subsample)
            self.fitted.append(fitted)

    def frames(self) -> Iterator[Frame]:
        start, self._counts, self._totals = 0, Counter(), Counter()
        for stored in self.sample.raw.chunks():
            events = np.arange(start, start := start + stored.shape[1], dtype=np.int64)
            frame = self._frame(events, stored, self.sample.linear(stored))
            for gate in self.fitted:
                _apply(gate, frame)
            for gate in self.fitted:
                members = frame.gates[gate.name].members
                counted = frame.learned_parents.get(gate.name)
                counted = frame.within(gate.parent) if counted is None else counted
                if members.classes is None:
                    counted = counted & (members.codes != UNKNOWN)
                self._totals[gate.name] += int(np.count_nonzero(counted))
            for name, mask in frame.masks.items():
                self._counts[name] += int(np.count_nonzero(mask))
            yield frame

    def rows(self) -> list[dict[str, Any]]:
        """The rows for `stored.populations`, once `frames` has been gone through."""
        rows = []
        for gate in (gate for gate in self.fitted if gate.source):
            names = population_names(gate.name, gate.classes)
            for population, class_name in zip(names, gate.classes or [None], strict=True):
                count = self._counts[population.lower()]
                rows.append(
                    {
                        "population": population,
                        "name": gate.name,
                        "class": class_name,
                        "parent": gate.parent,
                        "count": count,
                        "total": self._totals[gate.name],
                        "source": gate.source,
                        "version": gate.version,
                        "stated_count": gate.stated_count,
                        "warning": gate.warning or _count_gap(count, gate),
                    }
                )
        return rows

    def _frame(self, events: NDArray, stored: NDArray, linear: NDArray) -> Frame:
        with np.errstate(over="ignore", invalid="ignore"):
            masks = {name: rule(linear) for name, rule in self._rules.items()}
        return Frame(
            events, stored, linear, {n: Membership(m.view(np.int8)) for n, m in masks.items()}
        )

    def _fit(self, gate: ApplicableGate, locate: Callable[[str], Path]) -> FittedGate:
        definition = gate.definition
        if isinstance(definition, Labels):
            return _from_labels(definition, locate(definition.file), gate.classes)
        if isinstance(definition, Condition):
            return _from_condition(definition, self.sample)
        if isinstance(definition, StoredShape):
            return _from_shape(definition, self.sample)
        return _from_model(definition, self.sample, self.subsample)


class Drawn:
    """A random subsample of each of several populations, as linear values, gathered by frame."""

    def __init__(self, sample: PreprocessedSample, names: Iterable[str], size: int) -> None:
        self.reservoirs = {name.lower(): Reservoir(size, len(sample.channels)) for name in names}
        self._rng = np.random.default_rng(int(sample.raw.key, 16))

    def offer(self, frame: Frame, masks: Mapping[str, NDArray]) -> None:
        priorities = self._rng.random(len(frame.event) if self.reservoirs else 0)
        for name, reservoir in self.reservoirs.items():
            reservoir.offer(frame.linear, masks[name], priorities)

    def events(self, name: str) -> NDArray:
        return self.reservoirs[name.lower()].events


def source_of(gate: ComputedGate) -> str:
    if isinstance(gate, StoredShape):
        return gate.source
    return "SVM" if isinstance(gate, TrainedGate) else "SQL"


def _apply(gate: FittedGate, frame: Frame) -> None:
    result = frame.gates[gate.name] = gate.run(frame)
    frame.masks |= {name.lower(): mask for name, mask in result.members.masks(gate.name).items()}


def _from_rule(name: str) -> FittedGate:
    return FittedGate(name, "rule", lambda frame: GateResult(frame.cleanup[name]))


def _from_archive(name: str, result: GateResult) -> FittedGate:
    return FittedGate(name, None, lambda frame: result[frame.event], result.members.classes)


def _from_labels(labels: Labels, path: Path, classes: tuple[str, ...] | None) -> FittedGate:
    """`classes` are those of all samples, so that a class that this sample lacks counts 0."""
    if not path.is_file() or not matches(labels.file, path):
        raise DamageError(f"{path}: it is missing or altered; run `verify`")
    codes = np.load(path)
    if classes and labels.classes:
        codes = np.array([*map(classes.index, labels.classes), UNKNOWN], np.int16)[codes]
    n_blank = 0 if classes else np.count_nonzero(codes == UNKNOWN)
    result = GateResult(Membership(codes, classes))
    return FittedGate(
        labels.name,
        labels.source,
        lambda frame: result[frame.event],
        classes=classes,
        parent=labels.parent,
        stated_count=labels.stated_count,
        warning=f"{n_blank:,} events have no label, and are not counted" if n_blank else None,
    )


def _from_shape(shape: StoredShape, sample: PreprocessedSample) -> FittedGate:
    def run(frame: Frame) -> GateResult:
        if frame.engine is None:
            with np.errstate(over="ignore", invalid="ignore"):
                uncompensated = linearise(frame.stored, sample.channels)
            frame.engine = GateEngine(channels_of(sample), uncompensated)
        masks = {name: frame.within(name) for name in shape.gate.needs}
        return GateResult(Membership(frame.engine.mask(shape.gate, masks).view(np.int8)))

    return FittedGate(
        shape.name, shape.source, run, parent=shape.parent, stated_count=shape.stated_count
    )


def _from_condition(condition: Condition, sample: PreprocessedSample) -> FittedGate:
    from cytoarchive.store.parquet import as_table, gate_chunk

    named = columns_in(condition.text)
    reads_all = "columns" in condition.text.lower()  # COLUMNS(...) chooses its columns itself.

    def run(frame: Frame) -> GateResult:
        columns = {"event": frame.event, **gate_chunk(frame.gates)}
        for name, scale, values in zip(
            sample.naming.names, sample.scales, frame.linear, strict=True
        ):
            if reads_all or name.column.lower() in named:
                columns[name.column] = scale(values) if condition.scaled else values
        db = _connection()
        db.register("these events", as_table(columns))
        try:
            query = f'SELECT event FROM "these events" WHERE (\n{condition.text}\n)'
            meeting = db.execute(query).fetchnumpy()["event"]
        except duckdb.Error as error:
            raise InputError(f"population {condition.name}: {str(error).splitlines()[0]}") from None
        finally:
            db.unregister("these events")
        inside = np.isin(frame.event, meeting) & frame.within(condition.parent)
        return GateResult(Membership(inside.view(np.int8)))

    return FittedGate(condition.name, "SQL", run, parent=condition.parent)


def _connection() -> Db:
    """This thread's DuckDB for conditions. Starting one takes longer than most conditions do."""
    if getattr(_threads, "process", None) != os.getpid():  # A forked child needs its own.
        _threads.process, _threads.db = os.getpid(), memory()
        _threads.db.execute("SET enable_external_access = false; SET lock_configuration = true")
    return _threads.db


def _from_model(gate: TrainedGate, sample: PreprocessedSample, subsample: Frame) -> FittedGate:
    model, parent, warnings = gate.model, None, []
    if model.learned_parent and (model.parent or "").lower() not in subsample.masks:
        parent = _from_model(replace(gate, model=model.learned_parent), sample, subsample)
        warnings += [f"in finding {model.parent}: {parent.warning}"] if parent.warning else []

    def within(frame: Frame) -> NDArray:
        return parent.run(frame).members.codes == 1 if parent else frame.within(model.parent)

    def events(frame: Frame, inside: NDArray) -> NDArray:
        scaled = sample.scaled(frame.linear, model.channels)
        return scaled[inside] if model.parent else scaled

    aligned = model.gate.fitted_to(events(subsample, within(subsample)))

    def run(frame: Frame) -> GateResult:
        inside, n_events = within(frame), len(frame.event)
        if parent:
            frame.learned_parents[gate.name] = inside
        codes = np.full(n_events, 0 if model.classes is None else UNKNOWN, np.int16)
        decision = np.full(n_events, np.nan, np.float32)
        codes[inside], decision[inside] = aligned.call(events(frame, inside))
        return GateResult(Membership(codes, model.classes), decision)

    return FittedGate(
        gate.name,
        "SVM",
        run,
        classes=model.classes,
        parent=model.parent,
        version=gate.version,
        warning="; ".join(filter(None, [aligned.warning(model.channels), *warnings])) or None,
    )


def _count_gap(count: int, gate: FittedGate) -> str | None:
    stated = gate.stated_count
    if stated is None or abs(count - stated) <= COUNT_GAPS.get(gate.source or "", 0) * stated:
        return None
    return f"it has {count:,} events, where {gate.source} counted {stated:,}"
