"""The options that a new file gets from the archive."""

import pickle

import numpy as np
import pytest

from cytoarchive.formats.sources import open_samples
from cytoarchive.preprocess.defaults import ArchiveDefaults, choose_options, load_defaults
from cytoarchive.preprocess.options import GivenOptions, SampleOptions
from cytoarchive.preprocess.raw import scan
from cytoarchive.store.store import Store

COLUMNS = ["FSC-A", "SSC-A", "CD19", "CD10", "CD45"]
RELATED_PANEL = ["FSC-A", "SSC-A", "FITC-A=CD19", "PE-A=CD10", "APC-A=CD3"]
UNNAMED = ["FSC-A", "SSC-A", "FITC-A", "PE-A", "APC-A"]
RAW = SampleOptions(form="raw")


def choose(lab, path, *, guess=False, **given):
    with Store(lab.archive.path).reading() as db:
        defaults = pickle.loads(pickle.dumps(load_defaults(db)))
    raw = scan(open_samples(path)[0])
    return choose_options(raw, GivenOptions(**given), {}, defaults, guess=guess)


def table(lab, name, values, columns=COLUMNS):
    rows = [columns, *values.tolist()]
    return lab.file(name, "".join(",".join(map(str, row)) + "\n" for row in rows))


def matrix(lab, name, spill):
    return lab.file(name, f"FITC-A,PE-A,APC-A\n1,{spill},0\n0,1,0\n0,0,1\n")


def test_an_empty_archive_changes_nothing(lab):
    raw = scan(open_samples(lab.tube("a.fcs"))[0])
    chosen = choose_options(raw, GivenOptions(range=1024), {}, ArchiveDefaults())
    expected = SampleOptions(range=1024, form="raw")
    assert (chosen.options, chosen.notes, chosen.mismatch) == (expected, [], None)


def test_the_transform_follows_the_panel_unless_it_is_given(lab):
    lab.archive.add(lab.tube("a.fcs"), transform="logicle")
    assert choose(lab, lab.tube("b.fcs")).options == SampleOptions(transform="logicle", form="raw")
    assert choose(lab, lab.tube("c.fcs", names=RELATED_PANEL)).options.transform == "logicle"
    assert choose(lab, lab.tube("d.fcs"), transform="arcsinh").options.transform == "arcsinh"


def test_a_stated_form_is_followed_only_by_files_like_it(lab):
    def transformed():
        return 800 * np.log10(lab.events())

    lab.archive.add(lab.tube("first.fcs", names=UNNAMED))
    assert "--transform none" in choose(lab, lab.tube("a.fcs", values=transformed())).mismatch
    lab.archive.add(lab.drive / "a.fcs", transform="none")
    like = choose(lab, lab.tube("like.fcs", values=transformed()))
    assert (like.options.transform, like.options.assumed_top, like.mismatch) == ("none", 4096, None)
    assert choose(lab, lab.tube("raw.fcs", values=lab.events(1.5))).options == RAW

    related = lab.tube("related.fcs", values=transformed(), names=RELATED_PANEL)
    assert choose(lab, related).mismatch
    assert choose(lab, related, guess=True).options.transform == "none"


def test_a_table_gets_the_range_of_its_panel_if_its_values_fit(lab):
    lab.archive.add(lab.tube("a.fcs"), range=2**20)
    assert choose(lab, table(lab, "b.csv", lab.events())).options.assumed_top == 2**20
    assert choose(lab, table(lab, "c.csv", 1000 * lab.events())).options.assumed_top == 2**32
    related = table(lab, "d.csv", lab.events(), [*COLUMNS[:4], "CD3"])
    assert choose(lab, related).options.assumed_top is None
    assert choose(lab, related, guess=True).options.assumed_top == 2**20


def test_transformed_values_inherit_nothing_from_raw_ones(lab):
    lab.archive.add(lab.tube("a.fcs"), range=2**20, spillover=matrix(lab, "m.csv", 0.1))
    chosen = choose(lab, lab.tube("b.fcs", values=np.log10(lab.events())))
    assert chosen.options == SampleOptions(form="transformed", assumed_top=6)
    assert (chosen.notes, chosen.mismatch) == ([], None)


def test_a_matrix_is_only_guessed_and_only_if_all_specimens_have_it(lab):
    lab.archive.add(lab.tube("a.fcs"), lab.tube("b.fcs"), spillover=matrix(lab, "m.csv", 0.1))
    new = lab.tube("new.fcs")
    assert choose(lab, new).options == RAW
    chosen = choose(lab, new, guess=True)
    assert chosen.options.spillover.rows[0] == pytest.approx((1, 0.1, 0))
    assert chosen.notes == ["it is given the spillover set for archived files like it"]
    assert choose(lab, new, guess=True, spillover="file").options == RAW
    other_instrument = lab.tube("other.fcs", keywords={"$CYT": "Another"})
    assert choose(lab, other_instrument, guess=True).options == RAW

    lab.archive.add(lab.tube("c.fcs"), spillover=matrix(lab, "other.csv", 0.2))
    assert choose(lab, new, guess=True).options == RAW


def test_marker_names_of_single_samples_are_only_guessed(lab):
    lab.archive.add(lab.tube("a.fcs", names=UNNAMED))
    lab.archive.set_markers({"FITC-A": "CD19"}, samples=["a"])
    new = lab.tube("b.fcs", names=UNNAMED)
    assert choose(lab, new).options == RAW
    guessed = choose(lab, new, guess=True)
    assert list(guessed.options.markers.values()) == ["CD19"] and "markers" in guessed.notes[0]
