"""Derive samples again from their originals, with whatever depends on them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from cytoarchive.derived.sample import (
    Derived,
    delete_derived,
    derive,
    derived_files,
    save_derived,
)
from cytoarchive.errors import DamageError, InputError, listed, reading
from cytoarchive.index.batches import follow_batches
from cytoarchive.index.updates import plan_updates
from cytoarchive.methods.numerics.threads import serial_blas
from cytoarchive.populations.training import GateTrainer, digest
from cytoarchive.preprocess.archived import ArchivedSample, load_archived
from cytoarchive.preprocess.options import SampleOptions
from cytoarchive.progress import Progress
from cytoarchive.results import Outcome, Report, grouped
from cytoarchive.store.change import Change
from cytoarchive.store.definitions import (
    Definitions,
    TrainedGate,
    load_definitions,
    save_definitions,
)
from cytoarchive.store.indexes import Method
from cytoarchive.store.sql import Db, column, literal, sql_list
from cytoarchive.store.staging import StagingArea
from cytoarchive.store.store import Store
from cytoarchive.workers import Workers


@dataclass
class Rebuild:
    """Say what changes by setting these fields; then `commit` makes all of it happen, or none."""

    store: Store
    change: Change
    progress: Progress
    before: Definitions
    definitions: Definitions
    keys: set[str] = field(default_factory=set)  # the samples that the change touches
    leaving: set[str] = field(default_factory=set)  # samples that are being removed
    revise: Callable[[SampleOptions], SampleOptions] = lambda options: options
    refit_with: Method | None = None
    subject: str | None = None  # the population that is defined or dropped; no other may be lost
    mending: bool = False  # a damaged sample is left as it is, since nothing else changes
    warnings: list[str] = field(default_factory=list)

    def commit(self, also: Callable[[Db], None] = lambda db: None, erase: bool = False) -> Report:
        change = self.change
        if not self.mending:
            self._retrain()
        keys = (self.keys | self._reached_by_gates()) - self.leaving
        samples, derived, damaged = self._derive(keys)
        keys = {sample.key for sample in samples}
        for sample in derived:
            sample.stage(change)
        with change.catalog.opened() as db:
            change.release(derived_files(db, keys | self.leaving))
            all_options = {old.key: old.options for old in load_archived(db, self.keys)}
            self._check_populations(db, samples, derived)
        change.release(
            own.file for key in keys | self.leaving for own in self.before.labels.get(key, ())
        )
        arrivals = [arrival for sample in derived for arrival in sample.arrivals]
        updates = plan_updates(
            change, arrivals, keys | self.leaving, self.progress, self.refit_with
        )
        with change.commit(erase=erase) as db:
            delete_derived(db, keys | self.leaving)
            save_derived(db, derived)
            save_definitions(db, self.before, self.definitions)
            for update in updates:
                update.save(db)
            for new in samples:
                if (old := all_options.get(new.key, new.options)) != new.options:
                    change.log("correct", key=new.key, old=old.to_json(), new=new.options.to_json())
            change.log("rebuild", field="samples", new=len(samples))
            also(db)
        follow_batches(self.store, change, self.progress)
        ids = [sample.sample_id for sample in samples]
        notes = {id: sample.notes for id, sample in zip(ids, derived, strict=True)}
        warnings = self.warnings + grouped(notes) + [w for u in updates for w in u.warnings]
        left = [Outcome(id, "refused", id, str(error)) for id, error in damaged.items()]
        return Report([Outcome(id, "rebuilt", id) for id in ids] + left, warnings + change.warnings)

    def set_gate(self, name: str, gate: TrainedGate | None) -> None:
        gates = {**self.definitions.gates, name: gate}
        self.definitions = replace(
            self.definitions, gates={n: own for n, own in gates.items() if own}
        )
        old = self.before.gates.get(name)
        self.change.log("gate", field=name, old=old and old.version, new=gate and gate.version)

    def _derive(
        self, keys: set[str]
    ) -> tuple[list[ArchivedSample], list[Derived], dict[str, DamageError]]:
        """The samples that could be derived, what that gave, and the faults of the others."""
        again, samples = partial(_again, self.change, self.definitions), self._samples(keys)
        results = Workers(self.store.scheduler).each(
            "Rebuilding samples", again, samples, self.progress, [self.change.folder]
        )
        pairs = zip(samples, results, strict=True)
        damaged = {sample.sample_id: own for sample, own in pairs if isinstance(own, DamageError)}
        if damaged and not self.mending:
            raise next(iter(damaged.values()))
        sound = [sample for sample in samples if sample.sample_id not in damaged]
        return sound, [own for own in results if isinstance(own, Derived)], damaged

    def _samples(self, keys: Iterable[str]) -> list[ArchivedSample]:
        with self.change.catalog.opened() as db:
            samples = load_archived(db, keys)
        return [
            replace(s, options=self.revise(s.options)) if s.key in self.keys else s for s in samples
        ]

    def _check_populations(
        self, db: Db, samples: list[ArchivedSample], derived: list[Derived]
    ) -> None:
        """A condition or gate that no longer finds its columns must not vanish unsaid."""
        now = {(own.key, row["name"]) for own in derived for row in own.rows["populations"]}
        query = f"""SELECT key, name FROM stored.populations
            WHERE source IN ('SQL', 'SVM') AND key IN {sql_list({own.key for own in derived})}"""
        lost = sorted(
            {name for _, name in set(db.execute(query).fetchall()) - now}
            & set(self.definitions.kinds)
        )
        if self.subject and (others := [name for name in lost if name != self.subject]):
            raise InputError(f"{listed(others)} would no longer apply; drop or change that first")
        if self.subject in self.definitions.kinds:
            wanted = {
                c.key for c in self.definitions.conditions if c.name == self.subject
            } & self.keys
            having = {key for key, name in now if name == self.subject}
            if wanted - having or not having:
                ids = (
                    listed(s.sample_id for s in samples if s.key in wanted - having) or "any sample"
                )
                raise InputError(f"{self.subject} needs itself, or columns that are not in {ids}")
        self.warnings += [f"{listed(lost)}: no longer applies to some samples"] if lost else []

    def _retrain(self) -> None:
        """Until no gate changes, since one may learn from or work within another."""
        for _ in self.before.gates:
            gates = self.definitions.gates
            self._retrain_once()
            if self.definitions.gates is gates:
                return

    def _retrain_once(self) -> None:
        """Each gate whose training events have changed or gone."""
        for name, gate in list(self.definitions.gates.items()):
            before = self.before.gates.items()
            upstream = any(
                self.definitions.gates.get(n) is not old for n, old in before if n != name
            )
            if not gate.course or not (
                upstream or set(gate.course.keys) & (self.keys | self.leaving)
            ):
                continue
            course = replace(gate.course, keys=tuple(sorted(set(gate.course.keys) - self.leaving)))
            trainer = GateTrainer(self.change.folder, self.change.path, self.definitions, course)
            try:
                lessons = trainer.lessons(self._samples(course.keys), self.progress)
                if (inputs := digest(lessons)) != gate.inputs:
                    self.set_gate(
                        name,
                        TrainedGate(name, gate.version + 1, trainer.train(lessons), course, inputs),
                    )
                    self.warnings.append(
                        f"the gate {name} was trained again, as version {gate.version + 1}"
                    )
            except InputError as error:
                cause = f"the gate {name} could not be trained again ({error})"
                if not self.leaving:
                    raise InputError(f"{cause}; `gate drop` it first") from None
                self.set_gate(name, None)
                self.warnings.append(f"{cause}, and was dropped")

    def _reached_by_gates(self) -> set[str]:
        """The samples that had a changed gate's results, or have its channels."""
        keys: set[str] = set()
        with self.change.catalog.opened() as db:
            for name in {*self.before.gates, *self.definitions.gates}:
                if (gate := self.definitions.gates.get(name)) is not self.before.gates.get(name):
                    keys |= set(
                        column(
                            db, f"SELECT key FROM stored.populations WHERE name = {literal(name)}"
                        )
                    )
                    wanted = {channel.lower() for channel in gate.model.channels} if gate else set()
                    query = f"""
                        SELECT key FROM stored.channels, unnest([name, compared_as]) AS t(called)
                        WHERE lower(called) IN {sql_list(wanted)}
                        GROUP BY key HAVING count(DISTINCT lower(called)) = {len(wanted)}
                    """
                    keys |= set(column(db, query))
        return keys


def _again(
    staging: StagingArea, definitions: Definitions, sample: ArchivedSample
) -> Derived | DamageError:
    try:
        with reading(f"sample {sample.sample_id}"):
            return derive(staging, sample.scan(staging.folder), sample.options, definitions)
    except DamageError as error:
        return error


@contextmanager
def rebuilding(store: Store, progress: Progress) -> Iterator[Rebuild]:
    with store.writing() as change, serial_blas():
        with store.reading() as db:
            definitions = load_definitions(db)
        yield Rebuild(store, change, progress, definitions, definitions)
