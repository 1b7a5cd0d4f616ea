"""Commands that check and copy an archive."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from cytoarchive.cli import options as o
from cytoarchive.cli.output import say, show_records
from cytoarchive.cli.tables import terminal_safe


def verify(folder: o.Folder, format: o.Output = o.Format.table) -> None:
    """Check every file's hash, the catalog and the derived data."""
    found = o.archive(folder).verify()
    if format is o.Format.table:
        for fault in found.faults:
            print(terminal_safe(f"{fault.item} ({fault.samples or 'no sample'}): {fault.cause}"))
    else:
        show_records([asdict(fault) for fault in found.faults], format)
    say(f"{found.files:,} files checked; faults: {len(found.faults) or 'none'}")
    if found.faults:
        raise typer.Exit(1)


def backup(
    folder: o.Folder,
    target: Annotated[Path, o.argument("A new folder, or an earlier backup.", "DIR")],
    format: o.Output = o.Format.table,
) -> None:
    """Make or update a backup, which opens like any archive."""
    show_records([asdict(o.archive(folder).backup(target))], format)
