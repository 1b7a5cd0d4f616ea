"""What the pages need in order to draw a result, so that they repeat none of Python's choices."""

from dataclasses import asdict
from typing import Any

from cytoarchive.plots.colors import NEIGHBOR_COLOR, SEARCHED_COLOR
from cytoarchive.plots.dots import neighbor_pairs
from cytoarchive.plots.legends import color_points
from cytoarchive.reports.matches import likely_diagnoses, neighbor_note
from cytoarchive.result_rows import MapPointRow
from cytoarchive.results import Matches

MAP_COLUMNS = ("sample_id", "case_id", "x", "y", "value")


def matches_display(matches: Matches) -> dict[str, Any]:
    """Return the diagnoses to list, the colours, and each neighbour's note and plots."""
    neighbors = [
        {
            "note": neighbor_note(matches, neighbor),
            "pairs": [neighbor_pairs(tube) for tube in neighbor.tubes],
        }
        for neighbor in matches.neighbors
    ]
    return {
        "neighbors": neighbors,
        "diagnoses": [asdict(diagnosis) for diagnosis in likely_diagnoses(matches)],
        "colors": {"searched": SEARCHED_COLOR, "neighbor": NEIGHBOR_COLOR},
    }


def map_display(points: list[MapPointRow], column: str) -> dict[str, Any]:
    """Return the points of one map of similar samples, each with its symbol, and the legend."""
    coloring = color_points([point["value"] for point in points], column)
    return {
        "index_id": points[0]["index_id"],
        "markers": points[0]["markers"],
        "columns": MAP_COLUMNS,
        "rows": [[point.get(name) for name in MAP_COLUMNS] for point in points],
        "symbols": [vars(symbol) for symbol in coloring.symbols],
        "legend": [asdict(entry) for entry in coloring.legend],
    }
