"""Random histories of a laboratory with recurring names, against a model of who owns which events.

The model is what really happened: each tube has one patient and one case, and each row is written
for one tube. The laboratory is careless with names, but a row never arrives before its file while
another person's file of that name is still undescribed. Nothing could tell those two apart.

For a long run, set CYTOARCHIVE_HISTORIES to the number of histories, each of 50 steps.
"""

import os
import random
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from cytoarchive.store.store import Store
from tests.ways_in import Uploader, Watcher, attempt

HISTORIES, STEPS = int(os.environ.get("CYTOARCHIVE_HISTORIES", 2)), 50
NAMES = ("Tube_001", "A01", "7")
# The column that names the tube, and the ids that the sheet states.
LAYOUTS = (
    ("file", ("case_id", "patient_id")),
    ("file", ("patient_id",)),
    ("file", ("case_id",)),
    ("sample_id", ("patient_id",)),
    ("sample_id", ("case_id", "patient_id")),
)


@dataclass(eq=False)
class Tube:
    n_events: int  # by which it is known
    name: str
    patient_id: str
    case_id: str
    path: Path | None = None
    diagnosis: str = ""  # in its row
    corrected: str | None = None  # in the archive, since its row was last edited
    is_erased: bool = False

    def new_diagnosis(self, step):
        return f"disease {step} of tube {self.n_events}"


@dataclass
class RunningSheet:
    path: Path
    layout: tuple
    tubes: list = field(default_factory=list)
    extra: list = field(default_factory=list)  # columns that say nothing of a person

    def write(self):
        naming, ids = self.layout
        lines = [[naming, *ids, "diagnosis", *(f"note {n}" for n in range(len(self.extra)))]]
        for tube in self.tubes:
            name = f"{tube.name}.fcs" if naming == "file" else tube.name
            lines.append([name, *(getattr(tube, id) for id in ids), tube.diagnosis, *self.extra])
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_text("".join(",".join(line) + "\n" for line in lines))
        return self.path


class History:
    def __init__(self, lab, monkeypatch, seed):
        self.lab, self.random, self.step = lab, random.Random(seed), 0
        self.watcher = Watcher(lab, monkeypatch, lab.root / "watched")
        self.uploader = Uploader(lab)
        self.tubes, self.erased, self.expected = {}, set(), []
        self.patients = [f"person{n}" for n in range(4)]
        self.sheets = {
            way: RunningSheet(lab.root / way / "running.csv", self.random.choice(LAYOUTS))
            for way in ("added", "uploaded", "watched")
        }

    def archived(self):
        """The case, stated patient and diagnosis of each archived tube."""
        with Store(self.lab.archive.path).reading() as db:
            rows = db.execute("""SELECT n_events, case_id, patient_id, diagnosis, sample_id
                FROM samples JOIN stored.cases USING (case_id)""").fetchall()
            patients = {p for (p,) in db.execute("SELECT patient_id FROM stored.cases").fetchall()}
        return {self.tubes[n]: rest for n, *rest in rows}, patients

    def new_tube(self, name=None):
        n, patient = len(self.tubes) + 1, self.random.choice(self.patients)
        tube = self.tubes[n] = Tube(n, name or self.random.choice(NAMES), patient, f"case{n}")
        tube.diagnosis = tube.new_diagnosis(self.step)
        return tube

    def acquire(self, tube, folder):
        place = os.path.relpath(folder / f"{tube.name}.fcs", self.lab.drive)
        self.lab.drive.mkdir(exist_ok=True)
        tube.path = self.lab.tube(place, n=tube.n_events).resolve()
        return tube.path

    def send(self, way, files, sheet):
        if way == "watched":
            self.watcher.take()
        elif way == "uploaded":
            self.uploader.send(*files, sheet=sheet)
        elif files:
            attempt(lambda: self.lab.archive.add(files, cases=sheet))

    def arrive_with_a_new_sheet(self, way):
        tube, folder = self.new_tube(), self.lab.root / way / f"day {self.step}"
        sheet = RunningSheet(folder / "cases.csv", self.random.choice(LAYOUTS), [tube])
        self.send(way, [self.acquire(tube, folder)], sheet.write())
        self.expected.append(tube)

    def overwrite_and_append(self, way):
        sheet = self.sheets[way]
        sheet.tubes.append(tube := self.new_tube())
        self.send(way, [self.acquire(tube, sheet.path.parent)], sheet.write())
        if "case_id" in sheet.layout[1]:
            self.expected.append(tube)

    def overwrite_without_a_row(self, way):
        sheet, tube = self.sheets[way], self.new_tube()
        self.send(
            way, [self.acquire(tube, sheet.path.parent)], sheet.write() if sheet.tubes else None
        )

    def arrive_without_a_sheet(self, way):
        tube = self.new_tube()
        self.send(way, [self.acquire(tube, self.lab.root / f"elsewhere {self.step}")], None)

    def row_before_its_file(self, way):
        name, sheet = self.random.choice(NAMES), self.sheets[way]
        archived = self.archived()[0]
        if way == "added" or sheet.layout[1] != ("case_id", "patient_id"):
            return
        if any(t.name == name and case != t.case_id for t, (case, *_) in archived.items()):
            return
        sheet.tubes.append(tube := self.new_tube(name))
        self.send(way, [], sheet.write())
        self.check()
        self.send(way, [self.acquire(tube, sheet.path.parent)], sheet.path)
        self.expected.append(tube)

    def copy_under_another_patient(self, way):
        stated = [t for t, (_, patient, *_) in self.archived()[0].items() if patient]
        if in_place := [t for t in stated if t is self.last_at(t.path)]:
            tube, folder = self.random.choice(in_place), f"{way}/copy {self.step}"
            copy = self.lab.file(f"{folder}/copy.fcs", tube.path.read_bytes())
            text = f"file,patient_id,diagnosis\ncopy.fcs,stranger{self.step},wrong\n"
            self.send(way, [copy], self.lab.file(f"{folder}/cases.csv", text))

    def add_a_column(self, way):
        self.sheets[way].extra.append(self.random.choice(["", "seen"]))
        self.send_again(way)

    def edit_a_cell(self, way):
        sheet = self.sheets[way]
        # Without a case id, an edited row could as well be a new one for the present file.
        editable = [
            t for t in sheet.tubes if "case_id" in sheet.layout[1] or t is self.last_at(t.path)
        ]
        if editable:
            tube = self.random.choice(editable)
            tube.diagnosis, tube.corrected = tube.new_diagnosis(self.step), None
            self.send_again(way)

    def send_again(self, way):
        if (sheet := self.sheets[way]).tubes:
            files = [] if way == "uploaded" else sorted(sheet.path.parent.glob("*.fcs"))
            self.send(way, files, sheet.write())

    def correct(self, way):
        if described := [
            (t, ids) for t, ids in self.archived()[0].items() if ids[2] == t.diagnosis
        ]:
            tube, (case, *_, sample) = self.random.choice(described)
            tube.corrected = "corrected " + tube.new_diagnosis(self.step)
            text = f"sample_id,case_id,diagnosis\n{sample},{case},{tube.corrected}\n"
            self.lab.archive.annotate(self.lab.file("corrections/sheet.csv", text))

    def erase(self, way):
        before, patients = self.archived()
        if patients := sorted(patients - {None}):
            patient = self.random.choice(patients)
            self.lab.archive.remove(patients=patient)
            self.erased.add(patient)
            self.patients[self.patients.index(patient)] = f"person{self.step + 10}"
            for tube, (_, stated, *_) in before.items():
                tube.is_erased = stated == patient
            assert self.archived()[0] == {t: ids for t, ids in before.items() if not t.is_erased}

    def restart(self, way):
        self.watcher.restart()
        self.watcher.take()

    def last_at(self, path):
        return [tube for tube in self.tubes.values() if tube.path == path][-1]

    def check(self):
        archived, patients = self.archived()
        assert not patients & self.erased
        for tube, (case, patient, diagnosis, sample) in archived.items():
            assert not tube.is_erased
            assert patient in (None, tube.patient_id) and case in (sample, tube.case_id)
            assert diagnosis is None or diagnosis.endswith(f" of tube {tube.n_events}")
            assert tube.corrected in (None, diagnosis)
        while self.expected:  # A file that came with its own, new row has got that row.
            tube = self.expected.pop()
            assert tube in archived and archived[tube][2] == tube.diagnosis


WEIGHTS = {
    History.arrive_with_a_new_sheet: 3,
    History.overwrite_and_append: 6,
    History.overwrite_without_a_row: 2,
    History.arrive_without_a_sheet: 1,
    History.row_before_its_file: 3,
    History.copy_under_another_patient: 1,
    History.add_a_column: 2,
    History.edit_a_cell: 3,
    History.correct: 3,
    History.erase: 1,
    History.restart: 1,
}


@pytest.mark.parametrize("seed", range(HISTORIES))
def test_every_tube_stays_with_its_patient(lab, monkeypatch, seed):
    history = History(lab, monkeypatch, seed)
    for history.step in range(STEPS):
        [action] = history.random.choices(list(WEIGHTS), WEIGHTS.values())
        way = history.random.choice(list(history.sheets))
        print(history.step, action.__name__, way, history.sheets[way].layout)
        action(history, way)
        history.check()
    assert any(ids[2] for ids in history.archived()[0].values())
