"""The `classif1` commands, for triple-matrix classifiers."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from cytoarchive.cli import options as o
from cytoarchive.cli.output import show_records, warn

app = typer.Typer(
    help="Train, read and share triple-matrix classifiers.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

Name = Annotated[
    str, o.argument("The classifier's name, which is also its column in `cohort`.", "NAME")
]
Label = Annotated[str, o.option("The column of `cases` that holds the classes.", "COLUMN")]
Reference = Annotated[str, o.option("The class that is the reference group.", "VALUE")]


@app.command()
def train(
    folder: o.Folder,
    name: Name,
    label: Label,
    reference: Reference,
    where: o.Where = None,
    reference_where: Annotated[
        str | None, o.option("Use only these cases of the reference group.", "SQL")
    ] = None,
    columns: Annotated[
        list[str] | None, o.option("Use only the features that match; may be repeated.", "GLOB")
    ] = None,
    percentiles: Annotated[
        list[float] | None,
        o.option(
            "A threshold to try: 10 means the 10th and 90th percentiles; may be repeated.",
            "N",
            "--percentile",
        ),
    ] = None,
    max_columns: Annotated[
        int, o.option("The largest number of features to keep.  [default: 25]", "N")
    ] = 25,
    format: o.Output = o.Format.table,
) -> None:
    """Train a classifier, and classify every case."""
    result = o.archive(folder).classif1.train(
        name,
        label=label,
        reference=reference,
        where=where,
        reference_where=reference_where,
        columns=columns,
        percentiles=percentiles or (),
        max_columns=max_columns,
    )
    warn(result.warnings)
    if format is not o.Format.table:
        show_records([asdict(result)], format)
        return
    print(f"Cross-validated by patient: balanced accuracy {result.balanced_accuracy:.3f}")
    show_records(result.cross_validated)
    print(f"\nOn the learning set, where accuracy is overestimated: {result.learning_accuracy:.3f}")
    show_records(result.learning)
    print(f"\nKept {len(result.columns)} columns; `classif1 show` lists them.")


@app.command()
def show(
    folder: o.Folder,
    name: Name,
    case: Annotated[
        str | None, o.option("Show which of this case's values agree with each class.", "ID")
    ] = None,
    picture: Annotated[
        Path | None,
        o.option("Also draw the triple matrix, as .png, .svg or .pdf.", "FILE", "-o", "--output"),
    ] = None,
    format: o.Output = o.Format.table,
) -> None:
    """Show a classifier's features, thresholds and masks."""
    show_records(o.archive(folder).classif1.show(name, case=case, picture=picture), format)


@app.command()
def export(folder: o.Folder, name: Name, output: o.JsonFile) -> None:
    """Write a classifier for another laboratory."""
    o.archive(folder).classif1.export(name, output)
    print(output)


@app.command("import")
def import_(
    folder: o.Folder,
    file: Annotated[Path, o.argument("A file that `classif1 export` wrote.", "FILE")],
    name: Annotated[
        str | None, o.option("The classifier's name.  [default: the file's name]", "NAME")
    ] = None,
    label: Label = "diagnosis",
    reference: Reference = "",
    where: o.Where = None,
    format: o.Output = o.Format.table,
) -> None:
    """Fit another laboratory's classifier to your reference cases."""
    classifiers = o.archive(folder).classif1
    warn(classifiers.import_(file, name=name, label=label, reference=reference, where=where))
    show_records(classifiers.show(name or file.stem), format)


@app.command()
def compare(
    folder: o.Folder,
    first: Annotated[str, o.argument("A classifier's name or .json file.", "FIRST")],
    second: Annotated[str, o.argument("The classifier to compare it with.", "SECOND")],
    format: o.Output = o.Format.table,
) -> None:
    """Compare two classifiers and their reference groups."""
    result = asdict(o.archive(folder).classif1.compare(first, second))
    columns = result.pop("columns") if format is o.Format.table else []
    show_records([result], format)
    if columns:
        print()
        show_records(columns)


@app.command()
def drop(folder: o.Folder, name: Name) -> None:
    """Delete a classifier and its calls."""
    o.archive(folder).classif1.drop(name)
