import numpy as np
import pytest

from cytoarchive.simulation.study import write_study
from tests.conftest import Lab
from tests.serving import Served

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    """The demo's study, with a gate, a classifier, a follow-up and a tube of light chains."""
    lab = Lab(tmp_path_factory.mktemp("study"))
    lab.files = write_study(lab.root / "study", n_events=1500)
    lab.archive.add(lab.files.tubes, cases=lab.files.sheet)
    lab.archive.gates.define("precursors", "CD19 > 1000 AND CD10 > 3000")
    lab.archive.classif1.train("pattern", label="diagnosis", reference="Hematogones", columns="CD*")
    cells = np.array([[4, 4, 2], [4, 2, 4], [2, 2, 2]]).repeat([600, 200, 1200], axis=0)
    logs = np.random.default_rng(0).normal(np.c_[np.full((2000, 2), 4.7), cells], 0.08)
    names = ["FSC-A", "SSC-A", "APC-A=CD19", "FITC-A=Kappa", "PE-A=Lambda"]
    lab.archive.add(lab.tube("chains.fcs", values=(10**logs).astype("f4"), names=names))
    rows = ["chains,sim01,P001,", f"sim02,sim02,P001,{MARKUP}"]
    lab.archive.annotate(lab.sheet("sample_id,case_id,patient_id,comment", *rows), reassign=True)
    return lab


@pytest.fixture(scope="session")
def served(study):
    with Served(
        study.archive.path, "--max-upload", 2, "--max-seconds", 2, "--max-memory", 300
    ) as service:
        yield service
