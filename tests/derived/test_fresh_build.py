"""After random changes, an archive equals one that is built afresh from its final state.

For a longer run, set CYTOARCHIVE_SEEDS to the number of sequences.
"""

import copy
import os
import random
import re
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pytest

from cytoarchive import Archive, InputError, QueryError
from tests.conftest import PANEL

QUICK = {"gammas": [0.2], "costs": [4]}
N_EVENTS, N_STEPS = 200, 12
MAIN_PANEL = [f"s{n:02}" for n in range(22)]
OTHER_PANEL = ["t0", "t1"]  # The first is never removed, so every marker stays in the archive.
CORRECTIONS = {
    "range": [2**19, 2**20],
    "spillover": [0.1, 0.3],
    "role": ["unstained", "specimen"],
    "transform": ["logicle", "arcsinh"],
}
CONDITIONS = {
    "bright": [("CD45 > 200", None), ("CD45 > 250", None), ("CD10 > 150 AND NOT debris", None)],
    "double": [("CD19 > 2000", "bright"), ("CD19 > 2000 AND bright", None), ("CD10 > 9", "intact")],
}
OF_SAMPLES = ["arrival", "correction", "labels", "marker_rule", "removal"]
CHANGES = [*OF_SAMPLES, "classifier", "condition", "diagnosis", "drop", "gate", "index"]
CHANGES += ["shape", "adjustment"]
FEATURES = ["CD19+ %*", "CD10+ %*", "CD10+CD19+ %*"]
HISTORY = {"version", "added_at"}  # These columns tell how the archive came to be.
REFUSALS = (
    "nothing to choose|no gate, labels|no population|not found|would no longer apply|is the parent"
    "|too few reference|no feature is usable|trained again .sample|different scales|needs itself"
)


@dataclass
class State:
    """What the user has said, without the order in which it was said."""

    diagnoses: dict = field(default_factory=dict)  # by sample
    corrections: dict = field(default_factory=dict)  # by sample and option
    rules: dict = field(default_factory=dict)
    labels: dict = field(default_factory=dict)  # by sample and name: which version of them
    conditions: dict = field(default_factory=dict)  # by name: the text and the parent
    shapes: dict = field(default_factory=dict)  # by name and sample, or None for the panel: a size
    gate: tuple | None = None  # its labels, parent and samples
    classifier: set | None = None  # the cases that it learned from
    indexed: set = field(default_factory=set)


class Commands:
    """Runs commands on one archive, with files that it writes as they are needed."""

    def __init__(self, lab, archive):
        self.lab, self.archive = lab, archive

    def add(self, diagnoses):
        rows = (f"{name}.fcs,P{name},{diagnosis}" for name, diagnosis in diagnoses.items())
        sheet = self.lab.sheet("file,patient_id,diagnosis", *rows)
        files = [self.lab.drive / f"{name}.fcs" for name in diagnoses]
        # Without these options, a new file would by design inherit the corrections of earlier ones.
        self.archive.add(files, cases=sheet, transform="arcsinh", spillover="file", range=2**18)

    def correct(self, samples, option, value):
        if option == "spillover":
            value = self.lab.file("spillover.csv", f"FITC-A,PE-A\n1,{value}\n0,1\n")
        self.archive.correct(samples=samples, **{option: value})

    def label(self, versions):
        """`versions` has a number for each sample and name, and each number gives other labels."""
        files = []
        for (sample, name), version in versions.items():
            event = np.arange(N_EVENTS)
            values = {
                "blast": (event < n_blasts(sample) - version).astype(int),
                "intact": (event < N_EVENTS - 30 - version).astype(int),
                "debris": (event % 50 == version).astype(int),
                "kind": np.where(event < n_blasts(sample), "blast", f"other{version % 2}"),
            }[name]
            files.append(
                self.lab.file(f"{name}/{sample}.csv", "\n".join([name, *map(str, values)]))
            )
        self.archive.gates.import_(*files)

    def define(self, name, text, parent):
        self.archive.gates.define(name, text, parent=parent, replace=True)

    def draw(self, name, sample, size):
        """`inner` lies within `outer`. Only the panel's `outer` is imported, as Gating-ML."""
        gates, corners = self.archive.gates, [(0, 0), (size, 0), (size / 2, 1)]
        if name == "inner":
            options = {"samples": sample, "scale_of": "t0", "replace": True}
            gates.draw(name, ("CD19", "CD10"), corners, parent="outer", **options)
            return
        xml = f"""<Gating-ML><RectangleGate id="outer"><dimension min="{300 * size}"
            compensation-ref="FCS"><fcs-dimension name="PE-A"/></dimension></RectangleGate>
            </Gating-ML>"""
        gates.import_(self.lab.file("outer.xml", xml), samples=sample, replace=True)

    def train_gate(self, labels, parent, samples):
        where = f"sample_id IN {sorted(samples)}"
        self.archive.gates.train("svm", labels=labels, parent=parent, where=where, **QUICK)

    def train_classifier(self, cases):
        options = {"label": "diagnosis", "reference": "normal", "columns": FEATURES}
        self.archive.classif1.train("pattern", where=f"case_id IN {sorted(cases)}", **options)


def n_blasts(sample):
    return 90 if sample.startswith("s") and int(sample[1:]) % 3 == 0 else 20


def diagnosis_of(sample):
    return "B-ALL" if n_blasts(sample) > 20 else "normal"


def write_tubes(lab):
    for name in MAIN_PANEL + OTHER_PANEL:
        values = lab.events(-0.7, N_EVENTS)
        values[: n_blasts(name) + len(name) * int(name[-1]), 2:4] *= 60
        values[-30:, 4] *= 60
        other = [*PANEL[:4], "PerCP-A=CD45 PerCP", "BV421-A=CD3"]
        if name in OTHER_PANEL:
            lab.tube(f"{name}.fcs", values=np.c_[values, values[:, 4] / 2], names=other)
        else:
            lab.tube(f"{name}.fcs", values=values)


class RandomChanges:
    """Each `change_` method runs one command, and notes its meaning in the state."""

    def __init__(self, commands, rng):
        self.commands, self.archive, self.rng, self.state = commands, commands.archive, rng, State()

    def step(self, choices):
        """Make a change that the archive accepts. One that it refuses must leave no trace."""
        for _ in range(10):
            before, change = copy.deepcopy(self.state), self.rng.choice(choices)
            try:
                getattr(self, f"change_{change}")()
                return change
            except (InputError, QueryError) as error:
                assert re.search(REFUSALS, str(error)), change
                self.state = before
        return None

    def some(self, names, most=3):
        if not (names := sorted(names)):
            raise InputError("there is nothing to choose from")
        return self.rng.sample(names, self.rng.randint(1, min(most, len(names))))

    def some_samples(self):
        """Half of the time these are samples that the gate has learned from."""
        gate, everyone = self.state.gate, self.state.diagnoses
        return self.some(gate[2] if gate and self.rng.random() < 0.5 else everyone)

    def add(self, names):
        self.commands.add(new := {name: diagnosis_of(name) for name in names})
        self.state.diagnoses |= new

    def change_arrival(self):
        self.add(self.some({*MAIN_PANEL, *OTHER_PANEL} - self.state.diagnoses.keys()))

    def change_removal(self):
        state = self.state
        trained_on = state.gate[2] if state.gate else set()
        gone = set(self.some(set(self.some_samples()) - {"t0"}, most=2))
        report = self.archive.remove(cases=sorted(gone))
        state.diagnoses = {k: v for k, v in state.diagnoses.items() if k not in gone}
        state.corrections = {k: v for k, v in state.corrections.items() if k[0] not in gone}
        state.labels = {k: v for k, v in state.labels.items() if k[0] not in gone}
        state.shapes = {k: v for k, v in state.shapes.items() if k[1] not in gone}
        state.classifier = state.classifier and state.classifier - gone
        state.gate = state.gate and (*state.gate[:2], state.gate[2] - gone)
        if any("was dropped" in warning for warning in report.warnings):
            assert gone & trained_on
            state.gate = None

    def change_correction(self):
        samples, option = self.some_samples(), self.rng.choice(sorted(CORRECTIONS))
        self.commands.correct(samples, option, value := self.rng.choice(CORRECTIONS[option]))
        self.state.corrections |= {(sample, option): value for sample in samples}

    def change_marker_rule(self):
        marker = self.rng.choice(["CD5", "-", ""])
        self.archive.set_markers({"CD45 APC": marker})
        self.state.rules = {"CD45 APC": marker} if marker else {}

    def change_diagnosis(self):
        [case], diagnosis = self.some(self.state.diagnoses, 1), self.rng.choice(["normal", "B-ALL"])
        self.archive.annotate(self.commands.lab.sheet("case_id,diagnosis", f"{case},{diagnosis}"))
        self.state.diagnoses[case] = diagnosis

    def change_labels(self):
        names = ["blast", "intact", *self.some(["debris", "kind"], 1)]
        samples, version = self.some_samples(), self.rng.randrange(3)
        self.commands.label(
            new := {(sample, name): version for sample in samples for name in names}
        )
        self.state.labels |= new

    def change_condition(self):
        name = self.rng.choice(sorted(CONDITIONS))
        self.state.conditions[name] = self.rng.choice(CONDITIONS[name])
        self.commands.define(name, *self.state.conditions[name])

    def change_shape(self, name=None):
        """A new gate for the panel also replaces its adjustments."""
        name, size = name or self.rng.choice(["outer", "inner"]), self.rng.choice([0.4, 0.6])
        self.commands.draw(name, None, size)
        others = {key: old for key, old in self.state.shapes.items() if key[0] != name}
        self.state.shapes = others | {(name, None): size}

    def change_adjustment(self):
        [sample] = self.some(self.state.diagnoses, 1)
        self.commands.draw("outer", sample, size := self.rng.choice([0.5, 0.7]))
        self.state.shapes["outer", sample] = size

    def change_gate(self, parents=(None, "intact", "bright")):
        labels, parent = (
            self.rng.choice(
                sorted({"blast", "kind"} & {name for _, name in self.state.labels}) or ["blast"]
            ),
            self.rng.choice(parents),
        )
        samples = set(self.some(sample for sample, name in self.state.labels if name == labels))
        self.commands.train_gate(labels, parent, samples)
        self.state.gate = labels, parent, samples

    def change_classifier(self):
        self.state.classifier = set(self.state.diagnoses)
        self.commands.train_classifier(self.state.classifier)

    def change_drop(self):
        state, [name] = self.state, self.some(["svm", "kind", "debris", *CONDITIONS], 1)
        self.archive.gates.drop(name)
        state.labels = {key: version for key, version in state.labels.items() if key[1] != name}
        state.conditions.pop(name, None)
        state.gate = None if name == "svm" else state.gate

    def change_index(self):
        self.archive.gates.index(name := self.rng.choice(["blast", "bright", "svm"]))
        self.state.indexed.add(name)

    def forget_unused_indexes(self):
        """An index goes with its population."""
        state = self.state
        names = {*state.conditions, *(name for _, name in state.labels)}
        state.indexed &= names | ({"svm"} if state.gate else set())


def build_afresh(commands, state):
    commands.add(dict(sorted(state.diagnoses.items())))
    groups = {}
    for (sample, option), value in state.corrections.items():
        groups.setdefault((option, value), []).append(sample)
    for (option, value), samples in groups.items():
        commands.correct(samples, option, value)
    with suppress(InputError):
        commands.archive.set_markers(state.rules)
    if state.labels:
        commands.label(state.labels)
    for name, (text, parent) in sorted(state.conditions.items()):
        with suppress(InputError):  # Its parent's samples are gone, so it applies nowhere.
            commands.define(name, text, parent)
    for name, sample in sorted(state.shapes, key=lambda key: (key[0] == "inner", key[1] or "")):
        commands.draw(name, sample, state.shapes[name, sample])
    if state.gate:
        commands.train_gate(*state.gate)
    for name in state.indexed:
        with suppress(InputError):  # A gate with classes is no population.
            commands.archive.gates.index(name)
    if state.classifier:
        with suppress(InputError):  # Then the other archive must have withdrawn it.
            commands.train_classifier(state.classifier)


def rounded(value):
    """The last digits of a mean depend on the order of adding."""
    return float(f"{value:.9g}") if isinstance(value, float) else value


def contents(archive):
    views = {}
    for view in archive.schema().keys() - {"audit", "gate_history"}:
        table = archive.sql(f"FROM {view}")
        columns = {
            name: table[name].to_pylist() for name in sorted({*table.column_names} - HISTORY)
        }
        rows = (repr([*map(rounded, row)]) for row in zip(*columns.values(), strict=True))
        views[view] = [*columns], sorted(rows)
    views["thresholds"] = [], sorted(map(repr, archive.thresholds()))
    views["find"] = [], [*map(repr, archive.find("CD19+ CD10+", min_percent=0).hits)]
    return views


@pytest.mark.parametrize("seed", range(1, 1 + int(os.environ.get("CYTOARCHIVE_SEEDS", 2))))
def test_random_changes_leave_nothing_stale(lab, seed):
    write_tubes(lab)
    changes = RandomChanges(Commands(lab, lab.archive), rng := random.Random(seed))
    changes.add(["t0", *rng.sample(MAIN_PANEL, 19)])
    changes.change_labels()
    changes.change_shape("outer")
    changes.change_shape("inner")
    changes.change_adjustment()
    changes.change_gate(parents=["intact"])
    changes.change_classifier()
    steps = []
    # Training would hide what was stale before it, so the last steps only change the samples.
    for choices in [CHANGES] * N_STEPS + [[last] for last in rng.sample(OF_SAMPLES, 3)]:
        steps.append(changes.step(choices))
        changes.forget_unused_indexes()

    build_afresh(Commands(lab, fresh := Archive(lab.root / "fresh")), changes.state)
    if changes.state.classifier and not len(fresh.sql("FROM calls")):
        assert lab.rows("SELECT DISTINCT call, reason LIKE '%withdrawn%' FROM calls") == [
            (None, True)
        ]
        lab.archive.classif1.drop("pattern")
    changed, expected = contents(lab.archive), contents(fresh)
    for view, (columns, rows) in sorted(expected.items()):
        assert changed[view][0] == columns, (view, steps)
        assert sorted({*changed[view][1]} ^ {*rows})[:4] == [], (view, columns, steps)
        assert len(changed[view][1]) == len(rows)
    assert lab.archive.verify().faults == []
