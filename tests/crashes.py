"""Every command that writes, stopped at some point and then run again. A benchmark uses it too."""

import multiprocessing
import os
import shutil
import signal
import time
from contextlib import suppress
from itertools import count

from cytoarchive import Archive, InputError

STATE = "cohort", "populations", "neighbors", "diagnoses", "gates"
# Forked from a server that has done the imports, a process starts in milliseconds.
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["tests.warm"])


def prepare(lab):
    """An archive to start from, and the files that the commands take."""
    rows = [f"{lab.tube(f's{n}.fcs', n / 10, n=200).name},{'AB'[n % 2]},{n % 3}" for n in range(20)]
    lab.archive.add(lab.drive, cases=lab.sheet("file,diagnosis,site", *rows))
    for name in ("s0", "s1"):
        bright = lab.values(name, "CD19")[:, 0] > 1100
        lab.file(f"labels/{name}.csv", "blast\n" + "".join(f"{int(own)}\n" for own in bright))
    lab.archive.gates.import_(lab.root / "labels" / "s0.csv")
    for n in range(3):
        lab.tube(f"../new/n{n}.fcs", n / 2, n=200)
    lab.sheet("sample_id,case_id,diagnosis", "s1,joined,C", "s3,joined,C")


COMMANDS = {
    "create": lambda archive, root: archive.add(root / "new"),
    "add": lambda archive, root: archive.add(root / "new"),
    "annotate": lambda archive, root: archive.annotate(root / "sheet.csv"),
    "remove": lambda archive, root: archive.remove(samples="s0"),
    "correct": lambda archive, root: archive.correct(samples="s2", range=2**20),
    "markers": lambda archive, root: archive.set_markers({"CD10 PE": "CD11b"}),
    "reindex": lambda archive, root: archive.reindex(bandwidth=2),
    "gate import": lambda archive, root: archive.gates.import_(root / "labels" / "s1.csv"),
    "gate train": lambda archive, root: archive.gates.train("svm", labels="blast"),
    "classif1": lambda archive, root: archive.classif1.train("c", label="diagnosis", reference="A"),
    "batch": lambda archive, root: archive.batch.correct("site"),
    "backup": lambda archive, root: archive.backup(archive.path.with_name("copy")),
}


def state(archive):
    changing = "COLUMNS(c -> c NOT IN ('added_at', 'version'))"
    views = [archive.sql(f"SELECT {changing} FROM {view} ORDER BY ALL") for view in STATE]
    return [*views, archive.sql("FROM events ORDER BY ALL")]


class Trial:
    def __init__(self, lab, name, folder):
        self.lab, self.name, self.folder = lab, name, folder
        self.archive = Archive(folder / "archive")
        self.reset()
        self.before = None if name == "create" else state(self.archive)
        start = time.perf_counter()
        self.run()
        self.seconds, self.after = time.perf_counter() - start, state(self.archive)

    def reset(self):
        for path in self.folder.glob("*/"):
            shutil.rmtree(path)
        if self.name != "create":
            shutil.copytree(self.lab.archive.path, self.archive.path)

    def run(self, after_seconds=None, at_step=None):
        """Whether it was killed before it was acknowledged."""
        work = self.name, self.archive.path, self.lab.root, at_step
        (process := CONTEXT.Process(target=_work, args=work)).start()
        process.join(after_seconds)
        process.kill()
        process.join()
        assert process.exitcode in (0, -signal.SIGKILL)
        return bool(process.exitcode)

    def check(self, acknowledged):
        """It is as before or as after, and running the command again gives what one run gives."""
        archive, copy = self.archive, Archive(self.folder / "copy")
        if acknowledged or self.before or (archive.path / "catalog.duckdb").exists():
            assert archive.verify().faults == []
            now = state(archive)
            untouched = now == self.before if self.before else not archive.info().samples
            assert now == self.after or (untouched and not acknowledged)
        if (copy.path / "catalog.duckdb").exists():
            assert copy.verify().faults == [] and state(copy) == self.after
        with suppress(*[InputError] * (self.name == "remove")):  # there may be nothing to remove
            COMMANDS[self.name](archive, self.lab.root)
        assert state(copy if self.name == "backup" else archive) == self.after
        assert archive.verify().faults == [] and not list(self.folder.glob("*/incoming"))


def _work(name, path, root, at_step):
    """With `at_step`, it dies as it is about to move or delete a file for that time."""
    steps = count()

    def fatal(function):
        def step(*arguments, **options):
            if next(steps) == at_step:
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*arguments, **options)

        return step

    os.replace, os.unlink = fatal(os.replace), fatal(os.unlink)
    COMMANDS[name](Archive(path), root)
