"""Arguments and options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cytoarchive.errors import InputError

if TYPE_CHECKING:
    from cytoarchive.archive import Archive


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


def option(help: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, show_default=False)


def argument(help: str, metavar: str) -> Any:
    return typer.Argument(help=help, metavar=metavar, show_default=False)


Folder = Annotated[Path, argument("The archive's folder.", "ARCHIVE")]
Output = Annotated[Format, typer.Option("--format", help="How to print the result.")]
Where = Annotated[str | None, option("A SQL condition on `cohort`.", "SQL")]
Samples = Annotated[list[str] | None, option("A sample; may be repeated.", "ID", "--sample")]
Cases = Annotated[list[str] | None, option("A case; may be repeated.", "ID", "--case")]
Population = Annotated[str, option("The indexed population.  [default: all]", "NAME")]
Transform = Annotated[
    str | None,
    option("auto, arcsinh or logicle; none if the values are on their final scale.", "NAME"),
]
Spillover = Annotated[
    str | None, option("A matrix (CSV, or an FCS file's) in place of the file's; or none.", "FILE")
]
Range = Annotated[float | None, option("The instrument's range, in place of the file's.", "TOP")]
DateOrder = Annotated[str | None, option("For dates such as 01/02/2024.", "dmy|mdy|ymd")]
Decimal = Annotated[str | None, option("The decimal mark, for numbers such as 1,234.", ".|,")]
JsonFile = Annotated[Path, option("A .json file.", "FILE", "-o", "--output")]
Scheduler = Annotated[str | None, option("A Dask cluster, for the work on each sample.", "ADDRESS")]
Worksheet = Annotated[str | None, option("Which of a workbook's sheets to read.", "NAME")]


def archive(folder: Path, scheduler: str | None = None) -> "Archive":
    from cytoarchive.archive import Archive
    from cytoarchive.cli.output import ProgressLine

    return Archive(folder, progress=ProgressLine(), scheduler=scheduler)


def checked_rules(typed: list[str] | None) -> list[str]:
    if odd := [rule for rule in typed or () if "=" not in rule]:
        raise InputError(f"'{odd[0]}' is not a rule: it has no =")
    return typed or []


def rules(typed: list[str] | None) -> dict[str, str]:
    return dict(rule.rsplit("=", 1) for rule in checked_rules(typed))
