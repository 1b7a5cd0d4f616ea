"""The cases' features, from their sheets' columns and their events, as a matrix."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cytoarchive.store.sql import Db, column, literal, quoted, sql_list
from cytoarchive.store.views import numeric_columns

MOST_LISTED = 1000  # ids; DuckDB reads only the rows of listed ids, but all rows for a subquery


def feature_names(db: Db) -> list[str]:
    measured = column(db, "SELECT DISTINCT feature FROM stored.measured ORDER BY 1")
    return list({name.lower(): name for name in [*numeric_columns(db), *measured]}.values())


def feature_matrix(db: Db, cases: Sequence[str], features: Sequence[str]) -> NDArray:
    """Return the values of the view `features` as cases by features, with NaN for none."""
    values = np.full((len(cases), len(features)), np.nan)
    row_of = {case: row for row, case in enumerate(cases)}
    column_of = {name.lower(): position for position, name in enumerate(features)}
    from_sheets = [name for name in numeric_columns(db) if name.lower() in column_of]
    casts = "".join(f", {quoted(name)}::DOUBLE" for name in from_sheets)
    query = f"SELECT case_id {casts} FROM stored.cases WHERE case_id IN {sql_list(cases)}"
    ids, *columns = db.execute(query).fetchnumpy().values()
    rows = [row_of[case] for case in ids]
    for name, numbers in zip(from_sheets, columns, strict=True):
        values[rows, column_of[name.lower()]] = np.ma.filled(numbers, np.nan)
    if from_events := set(column_of) - {name.lower() for name in from_sheets}:
        chosen = sql_list(cases)
        if 0 < len(cases) <= MOST_LISTED:
            chosen = f"({', '.join(map(literal, cases))})"
        query = f"""SELECT lower(feature), list(case_id), list(value) FROM stored.measured
            WHERE lower(feature) IN {sql_list(from_events)} AND case_id IN {chosen} GROUP BY 1"""
        for name, measured_cases, numbers in db.execute(query).fetchall():
            values[[row_of[case] for case in measured_cases], column_of[name]] = numbers
    return values
