"""`kill -9` at random moments of each command that writes; and, as root, a disk that fills."""

import os
import random
import shutil
import subprocess
from collections import Counter
from pathlib import Path

from cytoarchive import StoreError
from tests.conftest import Lab
from tests.crashes import COMMANDS, Trial, prepare, state

KILLS = 17  # for each command
FREE = 0, 8, 24, 60, 150, 300, 600, 1200, 2500, 5000  # kB


def kills(lab: Lab, folder: Path) -> None:
    rng, outcomes = random.Random(0), Counter()
    for name in COMMANDS:
        trial, killed = Trial(lab, name, folder / name), 0
        while killed < KILLS:
            trial.reset()
            # Most of a command is computing; the writing is at its end.
            stopped = trial.run(trial.seconds * rng.betavariate(3, 1) * 1.1)
            if stopped:
                outcomes["killed"] += 1
                outcomes["with a journal"] += any(trial.folder.glob("*/incoming/journal"))
                outcomes["with DuckDB's log"] += any(trial.folder.glob("*/*.wal"))
                outcomes["after the commit"] += (
                    bool(trial.before) and state(trial.archive) != trial.before
                )
                trial.check(acknowledged=False)
            else:
                trial.seconds *= 0.95
            killed += stopped
    print(f"Every archive was whole, and finished when run again: {dict(outcomes)}", flush=True)


def full_disk(lab: Lab, disk: Path) -> None:
    refused = 0
    for name in ("create", "add", "annotate", "remove", "gate import", "backup"):
        trial = Trial(lab, name, disk)
        for free in FREE:
            trial.reset()
            (disk / "ballast").write_bytes(bytes(shutil.disk_usage(disk).free - 1024 * free))
            try:
                COMMANDS[name](trial.archive, lab.root)
                acknowledged = True
            except StoreError:
                acknowledged, refused = False, refused + 1
            if trial.before:  # it can be read while the disk is still full
                assert trial.archive.info().samples
            (disk / "ballast").unlink()
            trial.check(acknowledged)
    print(f"A full disk stopped {refused} of {6 * len(FREE)} runs; every archive was whole")


def run(folder: Path) -> None:
    prepare(lab := Lab(folder))
    if os.geteuid() == 0:
        (disk := folder / "disk").mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "none", disk], check=True)
        try:
            full_disk(lab, disk)
        finally:
            subprocess.run(["umount", "-l", disk], check=True)
    kills(lab, folder / "kills")
