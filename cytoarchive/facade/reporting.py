"""The Archive's SQL and reports."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cytoarchive.facade.base import File, Folder
from cytoarchive.results import Info
from cytoarchive.store.query import Parameters, Rows, rows, table

if TYPE_CHECKING:
    import pyarrow as pa

    from cytoarchive.reports.document import Document
    from cytoarchive.workflows.sample.dots import Dots


class Reporting(Folder):
    def sql(self, query: str, parameters: Parameters = None) -> pa.Table:
        """Run one query. It cannot change the archive or read outside it."""
        return table(self._store(), query, parameters)

    def sql_rows(self, query: str, parameters: Parameters = None) -> AbstractContextManager[Rows]:
        """As `sql`, for results too large for memory: the columns' names, and the rows in turn."""
        return rows(self._store(), query, parameters)

    def info(self) -> Info:
        from cytoarchive.workflows.upkeep.info import info

        return info(self._store())

    def schema(self) -> dict[str, dict[str, str]]:
        """Each view's columns, with their types."""
        query = """SELECT table_name, column_name, data_type FROM duckdb_columns()
            WHERE database_name = 'archive' AND schema_name = 'main' ORDER BY 1, column_index"""
        views: dict[str, dict[str, str]] = {}
        with self._store().reading() as db:
            for view, name, kind in db.execute(query).fetchall():
                views.setdefault(view, {})[name] = kind
        return views

    def reports(self) -> list[dict[str, Any]]:
        """The shipped reports, and those in the archive's `reports` folder."""
        from cytoarchive.workflows.report.running import listing

        return listing(self._store())

    def report(
        self,
        name: File | None = None,
        *,
        case: str | None = None,
        where: str | None = None,
        parameters: Mapping[str, object] | None = None,
        output: File | None = None,
        charts: bool = False,
    ) -> Document:
        """Run a report by name or from a .sql `Path`, and write it as HTML, CSV or XLSX."""
        from cytoarchive.workflows.report.running import Order, report

        order = Order(name, case, where, dict(parameters or {}), charts)
        return report(self._store(), order, Path(output) if output else None)

    def dots(self, sample_id: str, *, population: str = "all") -> Dots:
        """Up to 20,000 of a sample's events on the common scale, and some of each population."""
        from cytoarchive.workflows.sample.dots import dots_of_sample

        return dots_of_sample(self._store(), sample_id, population)

    def record_download(self, kind: str, query: str) -> None:
        """Log that a query's result was given out as a file."""
        self._store().record("download", kind, query)
