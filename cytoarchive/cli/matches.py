"""Print what a search finds."""

import textwrap
from dataclasses import asdict
from typing import Any

from cytoarchive.cli.options import Format
from cytoarchive.cli.output import CONTROL, show_records, show_rows, warn
from cytoarchive.formats.rows import to_json
from cytoarchive.reports.matches import matches_as_dict
from cytoarchive.results import NO_CLOSE_MATCH, Evaluation, Matches, Neighbor

REPORTED = "population count denominator percent ci_low ci_high lod_pct mrd_status"
LISTED = "rank", "sample_id", "case_id", "diagnosis", "divergence"
LEAST_SHOWN = 0.005  # probability


def show_matches(matches: Matches, format: Format, explained: int) -> None:
    warn(matches.warnings)
    if format is Format.json:
        print(to_json(matches_as_dict(matches), indent=2))
        return
    show_records([_row(matches, neighbor, format) for neighbor in matches.neighbors], format)
    if format is Format.csv:
        return
    for neighbor in matches.neighbors[:explained]:
        for tube in (tube for tube in neighbor.tubes if tube.reasons):
            text = f"{neighbor.rank}. {tube.sample_id}: {tube.reasons and tube.reasons.text}"
            print("\n" + textwrap.fill(CONTROL.sub(" ", text), 100, subsequent_indent="   "))
    if matches.close_match is False:
        print(f"\n{NO_CLOSE_MATCH.capitalize()}.")
    likely = (d for d in matches.diagnoses if d.probability >= LEAST_SHOWN)
    diagnoses = [asdict(d) | {"probability": round(d.probability, 3)} for d in likely]
    populations = [{name: row[name] for name in REPORTED.split()} for row in matches.populations]
    for table in filter(None, (diagnoses, populations, matches.calls)):
        print()
        show_records(table)


def show_evaluation(evaluation: Evaluation, format: Format) -> None:
    warn(evaluation.warnings)
    whole = asdict(evaluation)
    if format is Format.json:
        print(to_json([whole], indent=2))
        return
    summary = {name: value for name, value in whole.items() if not isinstance(value, list)}
    if format is Format.csv:
        show_records([summary], format)
        return
    show_rows(["measure", "value"], ((n, str(_short(v))) for n, v in summary.items()), format)
    counts = {(row["label"], row["nearest_label"]): row["cases"] for row in evaluation.confusion}
    labels = sorted({label for pair in counts for label in pair})
    print("\nEach case's label, and its nearest neighbour's:")
    matrix = ([own, *(counts.get((own, other), 0) for other in labels)] for own in labels)
    show_rows([evaluation.label, *labels], matrix, format)
    print("\nThe probability of the likeliest label, and how often it was right:")
    show_records([{n: _short(v) for n, v in row.items()} for row in evaluation.calibration])


def _row(matches: Matches, neighbor: Neighbor, format: Format) -> dict[str, Any]:
    row = {name: getattr(neighbor, name) for name in LISTED}
    if format is Format.csv:
        more = {name: getattr(neighbor, name) for name in ("archived", "same_patient", "counts_as")}
        markers = "; ".join(" ".join(tube.markers) for tube in neighbor.tubes)
        text = " ".join(tube.reasons.text for tube in neighbor.tubes if tube.reasons)
        return row | more | {"markers": markers, "reasons": text}
    n_tubes = sum(map(bool, matches.markers))
    narrower = [tube.markers for tube in neighbor.tubes if tube.markers not in matches.markers]
    notes = {
        "this file": neighbor.archived,
        "same patient": neighbor.same_patient and not neighbor.archived,
        f"counts as {neighbor.counts_as}": neighbor.counts_as not in (None, neighbor.diagnosis),
        f"{len(neighbor.tubes)} of {n_tubes} tubes": len(neighbor.tubes) < n_tubes,
        f"on {len(narrower[0]) if narrower else 0} markers": narrower,
    }
    return row | {"": "; ".join(note for note, applies in notes.items() if applies)}


def _short(value: Any) -> Any:
    return round(value, 3) if isinstance(value, float) else value
