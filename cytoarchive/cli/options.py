"""Arguments and options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cytoarchive.cli.output import Format
from cytoarchive.cli.progress import ProgressLine
from cytoarchive.errors import InputError

if TYPE_CHECKING:
    from cytoarchive.archive import Archive


def option(help: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, show_default=False)


def argument(help: str, metavar: str) -> Any:
    return typer.Argument(help=help, metavar=metavar, show_default=False)


Folder = Annotated[Path, argument("The archive's folder.", "ARCHIVE")]
Output = Annotated[Format, typer.Option("--format", help="How to print the result.")]
Where = Annotated[str | None, option("Select samples by a SQL condition on `cohort`.", "SQL")]
Samples = Annotated[list[str] | None, option("A sample's id; may be repeated.", "ID", "--sample")]
Cases = Annotated[list[str] | None, option("A case's id; may be repeated.", "ID", "--case")]
Population = Annotated[
    str, option("Use only the events of this population.  [default: all]", "NAME")
]
Transform = Annotated[
    str | None,
    option("auto, arcsinh or logicle; or none for values that are already transformed.", "NAME"),
]
Spillover = Annotated[
    str | None,
    option(
        "Compensate with the matrix in this CSV or FCS file, not with the sample's; or none.",
        "FILE",
    ),
]
Range = Annotated[
    float | None, option("The instrument's highest value. It replaces the file's.", "TOP")
]
DateOrder = Annotated[str | None, option("How to read dates such as 01/02/2024.", "dmy|mdy|ymd")]
Decimal = Annotated[str | None, option("The decimal mark, for numbers such as 1,234.", ".|,")]
JsonFile = Annotated[Path, option("The .json file to write.", "FILE", "-o", "--output")]
Scheduler = Annotated[str | None, option("Process the samples on this Dask cluster.", "ADDRESS")]
Worksheet = Annotated[str | None, option("Which of a workbook's sheets to read.", "NAME")]


def archive(folder: Path, scheduler: str | None = None) -> "Archive":
    from cytoarchive.archive import Archive

    return Archive(folder, progress=ProgressLine(), scheduler=scheduler)


def checked_rules(typed: list[str] | None) -> list[str]:
    """Return the arguments, after checking that each has the form NAME=VALUE."""
    for rule in typed or ():
        if "=" not in rule:
            raise InputError(f"'{rule}' is not a rule: write it as NAME=VALUE")
    return typed or []


def rules(typed: list[str] | None) -> dict[str, str]:
    """Split each NAME=VALUE at its last =, since a channel's label may contain one."""
    return dict(rule.rsplit("=", 1) for rule in checked_rules(typed))
