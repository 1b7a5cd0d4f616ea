"""Print what a search finds."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from cytoarchive.cli.output import Format, show_records, show_rows, warn
from cytoarchive.cli.tables import terminal_safe
from cytoarchive.formats.rows import to_json
from cytoarchive.reports.matches import (
    likely_diagnoses,
    matches_as_dict,
    neighbor_note,
    neighbor_reasons,
)
from cytoarchive.results import NO_CLOSE_MATCH, Evaluation, Matches, Neighbor

POPULATION_COLUMNS = "population count denominator percent ci_low ci_high lod_pct mrd_status"
NEIGHBOR_COLUMNS = "rank", "sample_id", "case_id", "diagnosis", "divergence"


def show_matches(matches: Matches, format: Format, n_explained: int) -> None:
    """Print a search's result. A table is followed by the reasons for the first neighbours."""
    warn(matches.warnings)
    if format is Format.json:
        print(to_json(matches_as_dict(matches), indent=2))
        return
    show_records(
        [_neighbor_row(matches, neighbor, format) for neighbor in matches.neighbors], format
    )
    if format is Format.csv:
        return
    for neighbor in matches.neighbors[:n_explained]:
        for tube in neighbor.tubes:
            if tube.reasons:
                text = terminal_safe(f"{neighbor.rank}. {tube.sample_id}: {tube.reasons.text}")
                print("\n" + textwrap.fill(text, 100, subsequent_indent="   "))
    if matches.close_match is False:
        print(f"\n{NO_CLOSE_MATCH.capitalize()}.")
    diagnoses = [
        {name: _rounded(value) for name, value in asdict(diagnosis).items()}
        for diagnosis in likely_diagnoses(matches)
    ]
    populations = [
        {name: row.get(name) for name in POPULATION_COLUMNS.split()} for row in matches.populations
    ]
    tables: list[Sequence[Mapping[str, Any]]] = [diagnoses, populations, matches.calls]
    for table in filter(None, tables):
        print()
        show_records(table)


def show_evaluation(evaluation: Evaluation, format: Format) -> None:
    warn(evaluation.warnings)
    fields = asdict(evaluation)
    if format is Format.json:
        print(to_json([fields], indent=2))
        return
    summary = {name: value for name, value in fields.items() if not isinstance(value, list)}
    if format is Format.csv:
        show_records([summary], format)
        return
    show_rows(["measure", "value"], ((n, str(_rounded(v))) for n, v in summary.items()), format)
    counts = {(row["label"], row["nearest_label"]): row["cases"] for row in evaluation.confusion}
    labels = sorted({label for pair in counts for label in pair})
    print("\nEach case's label, and its nearest neighbour's:")
    matrix = ([label, *(counts.get((label, other), 0) for other in labels)] for label in labels)
    show_rows([evaluation.label, *labels], matrix, format)
    print("\nThe probability of the likeliest label, and how often it was right:")
    show_records([{n: _rounded(v) for n, v in row.items()} for row in evaluation.calibration])


def _neighbor_row(matches: Matches, neighbor: Neighbor, format: Format) -> dict[str, Any]:
    row = {name: getattr(neighbor, name) for name in NEIGHBOR_COLUMNS}
    if format is Format.csv:
        more = {name: getattr(neighbor, name) for name in ("archived", "same_patient", "counts_as")}
        markers = "; ".join(" ".join(tube.markers) for tube in neighbor.tubes)
        return row | more | {"markers": markers, "reasons": neighbor_reasons(neighbor)}
    return row | {"": neighbor_note(matches, neighbor)}


def _rounded(value: Any) -> Any:
    return round(value, 3) if isinstance(value, float) else value
