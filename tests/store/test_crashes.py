import errno
import os
import random
from itertools import count

import pytest

from cytoarchive import StoreError
from tests.conftest import Lab
from tests.crashes import COMMANDS, Trial, prepare


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    prepare(lab := Lab(tmp_path_factory.mktemp("crashes")))
    return lab


@pytest.mark.parametrize(
    "name, steps",
    [("create", [1]), ("add", [4, 9]), ("remove", [0, 2]), ("correct", [2]), ("backup", [9])],
)
def test_a_kill_between_two_files(prepared, tmp_path, name, steps):
    trial = Trial(prepared, name, tmp_path)
    for step in steps:
        trial.reset()
        assert trial.run(at_step=step)
        trial.check(acknowledged=False)


def test_a_kill_at_any_moment(prepared, tmp_path):
    trial, rng = Trial(prepared, "add", tmp_path), random.Random(0)
    for _ in range(2):
        trial.reset()
        trial.check(acknowledged=not trial.run(rng.uniform(0.5, 1) * trial.seconds))


@pytest.mark.parametrize("failing", [0, 12])
def test_a_full_disk(prepared, tmp_path, monkeypatch, failing):
    trial, calls = Trial(prepared, "add", tmp_path), count()

    def sync(descriptor):
        if next(calls) >= failing:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    trial.reset()
    with monkeypatch.context() as patched, pytest.raises(StoreError, match="No space left"):
        patched.setattr(os, "fsync", sync)
        COMMANDS["add"](trial.archive, prepared.root)
    trial.check(acknowledged=False)
