import numpy as np
import pytest

from cytoarchive import Archive, InputError, from_array
from cytoarchive.index import fitting
from tests.real import DATA, needs_data

LISTS = "SELECT sample_id, rank, neighbor_id, divergence FROM neighbors ORDER BY ALL"


def ids(matches):
    return [neighbor.sample_id for neighbor in matches.neighbors]


def assert_lists_are_exact(lab, samples):
    stored = lab.rows(LISTS)
    for sample in samples:
        exact = lab.archive.similar(sample, exact=True).neighbors
        assert [r[1:] for r in stored if r[0] == sample] == [
            (n.rank, n.sample_id, n.divergence) for n in exact
        ]


def test_lookup_finds_similar_samples_and_stores_nothing(cohort):
    before = cohort.contents()
    new = cohort.tube("../new.fcs", 1.2)
    matches = cohort.archive.lookup(new, k=3)
    assert set(ids(matches)) == {"s23", "s24", "s25"}
    assert matches.diagnoses[0].diagnosis == "bright"
    assert sum(d.probability for d in matches.diagnoses) == pytest.approx(1)
    assert ids(cohort.archive.lookup(new, k=1, where="age < 10")) == ["s09"]
    assert cohort.archive.lookup(new, where="false").neighbors == []
    assert cohort.contents() == before


def test_an_archived_file_is_marked_and_does_not_vote(cohort):
    matches = cohort.archive.lookup(cohort.drive / "s14.fcs")
    first = matches.neighbors[0]
    assert (first.sample_id, first.divergence, first.archived) == ("s14", 0, True)
    assert matches.diagnoses == cohort.archive.similar("s14").diagnoses
    assert "s14" not in ids(cohort.archive.similar("s14"))


def test_the_matrix_estimates_the_exact_values(cohort):
    assert cohort.one("SELECT count(*) FROM kl_matrix") == 30 * 29
    assert cohort.one("SELECT corr(estimate, exact) FROM kl_matrix") > 0.98
    assert (
        abs(cohort.one("SELECT corr(x, age) FROM embedding JOIN cohort USING (sample_id)")) > 0.98
    )


def test_other_panels_are_compared_on_shared_markers(cohort):
    names = ["FSC-A", "SSC-A", "V450-A=CD45", "PE-A=CD19", "APC-A=CD3"]
    matches = cohort.archive.lookup(cohort.tube("../other.fcs", 0.5, names=names), k=3)
    assert "s10" in ids(matches) and matches.markers == [["FSC", "SSC", "CD19", "CD45"]]
    assert any("compared on FSC, SSC, CD19, CD45" in warning for warning in matches.warnings)
    with pytest.raises(InputError, match="t.fcs: it has no marker in common"):
        cohort.archive.lookup(cohort.tube("../t.fcs", names=["FSC-A", "SSC-A", "PE-A=CD3"]))


def test_raw_and_transformed_values_are_never_compared(lab, cohort):
    final = lab.tube("final.fcs", values=np.log10(lab.events()))
    with pytest.raises(InputError, match="transformed already"):
        cohort.archive.lookup(final)
    lab.archive.add(final, transform="none")
    with pytest.raises(InputError, match="times those of the samples"):
        lab.archive.lookup(lab.tube("raw.fcs"))
    array = from_array(np.log10(lab.events()), ["FSC-A", "SSC-A", "CD19", "CD10", "CD45"])
    assert ids(lab.archive.lookup(array)) == ["final"]


def test_several_files_are_one_case(lab):
    other = ["FSC-A", "SSC-A", "PE-A=CD3"]
    rows = []
    for case, (b, t) in {"x": (0, 0), "y": (0, 1), "z": (1, 1)}.items():
        rows += [
            f"{lab.tube(f'{case}b', b).name},{case}",
            f"{lab.tube(f'{case}t', t, names=other).name},{case}",
        ]
    lab.archive.add(lab.drive, cases=lab.sheet("file,case_id", *rows))
    matches = lab.archive.lookup(lab.tube("../b", 0), lab.tube("../t", 1, names=other))
    assert matches.neighbors[0].case_id == "y" and len(matches.neighbors) == 3
    assert [n.case_id for n in lab.archive.similar("x").neighbors] == ["y", "z"]


def test_arrivals_and_removals_keep_the_lists_exact(lab, monkeypatch):
    monkeypatch.setattr(fitting, "LANDMARKS", 8)
    levels = np.random.default_rng(0).uniform(0, 1.5, 46)
    tubes = [lab.tube(f"s{n}.fcs", level, n=200) for n, level in enumerate(levels)]
    lab.archive.add(tubes[:40])
    version, places = lab.one("SELECT version FROM indexes"), set(lab.rows("FROM embedding"))
    lab.archive.add(tubes[40])
    lab.archive.add(tubes[41:])
    assert places < set(lab.rows("FROM embedding"))
    gone = lab.rows(
        "SELECT sample_id FROM stored.members JOIN stored.samples USING (key) WHERE NOT landmark"
    )[0][0]
    lab.archive.remove(samples=[gone])
    assert lab.one("SELECT version FROM indexes") == version
    assert_lists_are_exact(lab, [tube.stem for tube in tubes if tube.stem != gone])


def test_reindex_ignores_the_order_of_arrival(lab):
    tubes = [lab.tube(f"s{n}.fcs", n / 9, n=1200) for n in range(7)]
    for tube in tubes[::-1]:
        lab.archive.add(tube)
    lab.archive.reindex()
    other = Archive(lab.root / "other")
    other.add(tubes)
    for query in (LISTS, "FROM embedding ORDER BY ALL", "FROM indexes"):
        assert lab.archive.sql(query) == other.sql(query)
    lab.archive.reindex(bandwidth="maximal")
    assert lab.archive.sql(LISTS) != other.sql(LISTS)
    assert_lists_are_exact(lab, ["s3"])


@needs_data
def test_aml_patients_find_their_diagnosis(lab):
    lab.archive.add(DATA / "aml", cases=DATA / "aml" / "cases.csv")
    right = lab.one("""
        SELECT count(*) FROM neighbors JOIN cohort a USING (sample_id)
        JOIN cohort b ON b.sample_id = neighbor_id WHERE rank = 1 AND a.diagnosis = b.diagnosis
    """)
    assert right >= 18


def test_only_files_of_the_same_protocol_inherit_corrections(lab):
    unnamed = ["FSC-A", "SSC-A", "FITC-A", "PE-A", "APC-A"]
    for name, level in (("dim", 0), ("bright", 1)):
        lab.tube(f"{name}.fcs", values=lab.events(level) / 256, names=unnamed)
    lab.archive.add(lab.drive, range=1024)
    lab.archive.set_markers({"FITC-A": "CD19", "PE-A": "CD10", "APC-A": "CD45"}, where="true")
    for new in (
        lab.tube("../like", values=lab.events() / 256, names=unnamed),
        lab.tube("../unlike"),
    ):
        nearest = lab.archive.lookup(new).neighbors[0]
        assert nearest.sample_id == "dim" and nearest.divergence < 0.3
