from io import BytesIO

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure

from cytoarchive.plots.dots import marker_pairs
from cytoarchive.plots.legends import UNGROUPED, color_points


def test_the_map_as_a_figure(cohort):
    [axes] = cohort.archive.map().axes
    drawn = np.vstack([points.get_offsets() for points in axes.collections])
    assert sorted(map(tuple, drawn)) == sorted(cohort.rows("SELECT x, y FROM embedding"))
    assert {text.get_text() for text in axes.get_legend().get_texts()} == {
        "dim (15)",
        "bright (15)",
    }


def test_a_search_keeps_its_figure_or_saves_it(cohort, tmp_path):
    kept = cohort.archive.similar("s00", k=2, plot=True)
    titles = [row.get_suptitle() for row in kept.figure.subfigs]
    assert [title.split()[1] for title in titles] == [n.sample_id for n in kept.neighbors]
    assert cohort.archive.similar("s00", k=2, plot=tmp_path / "p.png").figure is None
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")
    assert isinstance(
        cohort.archive.lookup(cohort.drive / "s01.fcs", k=1, plot=True).figure, Figure
    )


def test_text_is_no_formula_when_the_user_saves_the_figure(lab):
    rows = [f"{lab.tube(f's{n}.fcs').name},$\\nonsense{{$" for n in range(3)]
    lab.archive.add(lab.drive, cases=lab.sheet("file,comment", *rows))
    lab.archive.map(color="comment").savefig(picture := BytesIO(), format="svg")
    assert b"$\\nonsense{$ (3)" in picture.getvalue()


@pytest.mark.parametrize(
    "markers, pairs",
    [
        ("FSC SSC CD19 CD45 CD10", "CD45/SSC CD19/CD10 FSC/SSC"),
        ("CD3 CD4 CD8", "CD3/CD4 CD8/CD3"),
        ("FSC SSC CD3 CD4", "CD3/CD4 FSC/SSC"),
    ],
)
def test_marker_pairs(markers, pairs):
    assert ["/".join(pair) for pair in marker_pairs(markers.split())] == pairs.split()


@given(st.lists(st.none() | st.integers(0, 40).map(str), min_size=1, max_size=60))
def test_the_legend_counts_the_points_of_each_symbol(values):
    coloring = color_points(values, "column")
    counts = [int(entry.label.rpartition("(")[2][:-1]) for entry in coloring.legend]
    assert counts == [coloring.symbols.count(entry.symbol) for entry in coloring.legend]
    assert sum(counts) == len(values)


def test_many_numbers_get_a_scale():
    coloring = color_points([*range(9), None], "age")
    assert [entry.label for entry in coloring.legend] == ["8", "6", "4", "2", "0", "not given (1)"]
    assert [coloring.symbols[i].color for i in (0, 8, 9)] == ["#440154", "#fde725", UNGROUPED.color]
