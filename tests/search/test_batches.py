from datetime import date

import numpy as np
import pytest

from cytoarchive import InputError
from cytoarchive.simulation import diagnoses, marrow
from cytoarchive.simulation.cytometer import Cytometer

OTHER_GAINS = np.array([0, 0, 0.3, -0.3, 0.25, -0.3])  # log₁₀


def acquire(lab, name, cells, rng):
    lab.drive.mkdir(exist_ok=True)
    Cytometer(drift=0.03).acquire(lab.drive / name, marrow.MARKERS, cells, date(2025, 1, 1), rng)
    return lab.drive / name


def two_sites(lab, north, south):
    rng, rows = np.random.default_rng(0), []
    for site, names in (("north", north), ("south", south)):
        for name in names:
            cells = diagnoses.diagnosed(name, 3000, rng) + OTHER_GAINS * (site == "south")
            rows.append(f"{acquire(lab, f'{len(rows)}.fcs', cells, rng).name},{name},{site}")
    lab.archive.add(lab.drive, cases=lab.sheet("file,diagnosis,site", *rows))
    return rng


def same_site(lab):
    return lab.archive.batch.show(["site"])[0]["same_as_nearest"]


def test_correction_mixes_sites_and_follows_arrivals(lab):
    rng = two_sites(lab, ["Normal"] * 8 + ["CLL"] * 5, ["Normal"] * 6 + ["CLL"] * 5)
    events, plain = (
        lab.rows("SELECT sum(CD19::DECIMAL) FROM events"),
        lab.rows("FROM neighbors ORDER BY ALL"),
    )
    assert same_site(lab) > 0.9
    lab.archive.batch.correct("site")
    assert same_site(lab) < 0.7 and lab.archive.evaluate().accuracy == 1
    assert lab.rows("SELECT sum(CD19::DECIMAL) FROM events") == events
    lab.archive.batch.drop()
    assert lab.rows("FROM neighbors ORDER BY ALL") == plain
    lab.archive.batch.correct("site", reference="diagnosis = 'Normal'")
    new = acquire(lab, "new.fcs", diagnoses.diagnosed("CLL", 3000, rng) + OTHER_GAINS, rng)
    before = lab.archive.lookup(new)
    assert "its site is taken to be south" in before.warnings[0]
    lab.archive.add(new)
    assert "1 sample has no site" in lab.archive.similar("0").warnings[0]
    lab.archive.annotate(lab.sheet("sample_id,site", "new,South"))
    nearest = lab.one("SELECT neighbor_id FROM neighbors WHERE sample_id = 'new' AND rank = 1")
    assert (
        nearest
        == before.neighbors[0].sample_id
        == lab.archive.similar("new").neighbors[0].sample_id
    )
    assert lab.archive.lookup(new, k=11).neighbors[1].divergence == (
        lab.archive.similar("new").neighbors[0].divergence
    )


def test_a_disease_that_fills_one_batch_survives(lab):
    two_sites(lab, ["B-ALL"] * 13, ["Hematogones"] * 12)
    lab.archive.batch.correct("site")
    found = lab.archive.evaluate()
    assert found.accuracy > 0.9 and found.mean_average_precision > 0.75
    with pytest.raises(InputError, match="fewer than two values"):
        lab.archive.batch.correct("specimen")


def test_samples_with_few_blasts_find_each_other(lab):
    rng, rows = np.random.default_rng(0), []
    blasts = marrow.leukaemia(rng)
    for n in range(30):
        cells = diagnoses.with_clone(blasts, 0.01 * (n % 3 == 0), 10_000, rng)
        rows.append(f"{acquire(lab, f'{n}.fcs', cells, rng).name},{n % 3 == 0}")
    lab.archive.add(lab.drive, cases=lab.sheet("file,diagnosis", *rows))
    weighed = lab.archive.evaluate().balanced_accuracy
    lab.archive.reindex(weighting="even")
    assert weighed > 0.9 and weighed > lab.archive.evaluate().balanced_accuracy


def test_clusters_and_a_new_sample_on_the_map(lab):
    for n in range(12):
        lab.tube(f"{n % 3}-{n}.fcs", n % 3 * 0.7)
    lab.archive.add(lab.drive)
    assert (
        lab.rows("SELECT count(DISTINCT sample_id[1]) FROM embedding GROUP BY cluster")
        == [(1,)] * 3
    )
    before = lab.contents()
    lab.archive.map(lab.root / "m.svg", color="cluster", place=[lab.tube("../newcomer.fcs")])
    assert "newcomer.fcs" in (lab.root / "m.svg").read_text() and lab.contents() == before
