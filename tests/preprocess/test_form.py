"""Raw values are told from transformed ones with no option."""

import csv

import numpy as np
import pytest

from cytoarchive import InputError, PartlyRefused
from cytoarchive.formats.event_table import from_array
from cytoarchive.formats.sources import open_samples
from cytoarchive.preprocess.defaults import ArchiveDefaults, choose_options
from cytoarchive.preprocess.options import GivenOptions, SampleOptions
from cytoarchive.preprocess.raw import scan
from cytoarchive.preprocess.sample import preprocess
from tests.real import DATA, needs_data, rows
from tests.scales import TOP, TRANSFORMS, as_fcs, as_table, blood, transformed

INSTRUMENT = {"$CYT": "A cytometer"}


def scales_of(path):
    """Return the scale of each of a file's samples, or `asks`."""
    scales = set()
    for raw in map(scan, open_samples(path)):
        chosen = choose_options(raw, GivenOptions(), {}, ArchiveDefaults())
        scales.add("asks" if chosen.mismatch else preprocess(raw, chosen.options, {}).scale)
    return scales


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("top", [1, 6, 256, 1024, 4096, 10_000, 262_144])
def test_transformed_values_get_their_scale(lab, transform, top):
    for seed in range(3):
        events = transformed(blood(seed), top, transform)
        if top > 6 and seed:
            events = events.round()
        for path in (as_table(lab, "a", events), as_fcs(lab, "a", events, INSTRUMENT)):
            assert scales_of(path) == {f"0-{top}"}


@pytest.mark.parametrize("top", [1024, 10_000, 2**18, 2**22])
def test_raw_values_are_raw_at_any_range(lab, top):
    for seed in range(3):
        events = blood(seed) * top / 2**18
        for path in (as_table(lab, "a", events), as_fcs(lab, "a", events)):
            assert scales_of(path) == {"arcsinh"}


def test_a_log_amplifier_gives_raw_values(lab):
    amplifiers = {f"$P{n}{key}": v for n in range(1, 8) for key, v in (("E", "4,1"), ("R", "1024"))}
    channels = transformed(blood(0), 1023, "log").round()
    assert scales_of(as_fcs(lab, "a", channels, amplifiers)) == {"arcsinh"}


def test_unstained_cells_and_beads_are_raw(lab):
    rng = np.random.default_rng(0)
    one_peak = rng.normal(1, 0.03, (2000, 7)) * [60_000, 40_000, *[30_000] * 5]
    eight_peaks = one_peak.copy()
    eight_peaks[:, 2:] *= 2.6 ** rng.integers(-6, 2, (2000, 1))
    for events in (blood(0, stained=False), one_peak, eight_peaks):
        assert scales_of(as_fcs(lab, "a", events, INSTRUMENT)) == {"arcsinh"}
    for events in (blood(0, stained=False), eight_peaks):
        assert scales_of(as_table(lab, "a", events)) == {"arcsinh"}


def test_a_file_that_does_not_show_its_form_is_refused_with_a_question(lab):
    unstained = as_table(lab, "a", transformed(blood(0, stained=False), 4096))
    with pytest.raises(PartlyRefused, match="raw, or were they transformed.*--transform none"):
        lab.archive.add(unstained)
    assert lab.one("SELECT count(*) FROM samples") == 0
    assert not [name for name in lab.contents() if name.startswith("originals")]

    lab.archive.add(as_fcs(lab, "raw", blood(1), INSTRUMENT))
    with pytest.raises(InputError, match="raw, or were they transformed"):
        lab.archive.lookup(unstained)
    assert lab.archive.lookup(unstained, transform="arcsinh").neighbors

    lab.archive.add(as_table(lab, "stained", transformed(blood(2), 4096)))
    lab.archive.add(unstained)
    assert lab.one("SELECT scale FROM scales WHERE sample_id = 'a'") == "0-4096"


def test_a_transform_against_the_shape_is_flagged_until_it_is_corrected(lab):
    lab.archive.add(as_table(lab, "a", transformed(blood(0), 4096)), transform="arcsinh")
    assert lab.one("SELECT quality_flags FROM samples") == ["doubtful_scale"]
    assert "may be wrong" in " ".join(lab.archive.find("CD4+").warnings)
    lab.archive.correct(samples=["a"], transform="auto")
    assert lab.one("SELECT transform, quality_flags FROM samples") == ("none", [])
    assert lab.archive.find("CD4+").hits[0].percent == pytest.approx(25, abs=1)


@needs_data
@pytest.mark.parametrize(
    ("folder", "scale"),
    [
        ("activation", "arcsinh"),
        ("aml", "arcsinh"),
        ("mrd", "arcsinh"),
        ("ball", "0-1"),
        ("hipc", "0-4096"),
        ("marrow", "0-4096"),
        ("lst", "0-10000"),
    ],
)
def test_real_cohorts(folder, scale):
    for row in rows(f"{folder}/cases.csv"):
        assert scales_of(DATA / folder / row["file"]) == {scale}, row["file"]


@needs_data
def test_the_files_of_real_instruments_are_raw():
    for name in {row["file"] for row in rows("fcs/expected.csv") if "truncated" not in row["file"]}:
        assert scales_of(DATA / "fcs" / name) <= {"arcsinh", "mass"}, name


@needs_data
def test_real_t_cells_agree_with_the_experts_gates(lab):
    lab.archive.add(*(DATA / "hipc").glob("*.fcs"))
    hits = lab.archive.find("CD4+").hits
    assert len(hits) == 12
    for hit in hits:
        with (DATA / "hipc" / "labels" / f"{hit.sample_id}.csv").open() as file:
            is_cd4 = [row["subset"].startswith("CD4") for row in csv.DictReader(file)]
        assert hit.percent == pytest.approx(100 * np.mean(is_cd4), abs=1)


@needs_data
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_real_raw_files_are_not_taken_for_raw_once_they_are_transformed(transform):
    for path in [*(DATA / "mrd").glob("*_*"), *(DATA / "activation").glob("*1.fcs")]:
        sample = preprocess(scan(open_samples(path)[0]), SampleOptions(), {})
        at = list(sample.naming.compared.values())
        events = sample.subsample[at].T * (TOP / sample.scales[at[-1]].top)
        table = from_array(transformed(events.astype(float), 4096, transform), sample.markers)
        chosen = choose_options(scan(table), GivenOptions(), {}, ArchiveDefaults())
        assert chosen.mismatch or chosen.options.form == "transformed", path.name
