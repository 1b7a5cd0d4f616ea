"""The `serve` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cytoarchive.cli import options as o
from cytoarchive.cli.output import say

if TYPE_CHECKING:
    from cytoarchive.web.app import Addresses


def limit(help: str, metavar: str) -> typer.models.OptionInfo:
    return typer.Option(help=help, metavar=metavar, min=1)


def serve(
    folder: o.Folder,
    watch: Annotated[
        Path | None, o.option("Add the files that appear in this folder.", "DIR")
    ] = None,
    port: Annotated[
        int, typer.Option(help="The port to listen on; 0 chooses a free one.", metavar="N")
    ] = 8642,
    host: Annotated[
        str, typer.Option(help="The address to listen on.", metavar="ADDRESS")
    ] = "127.0.0.1",
    hosts: Annotated[
        list[str] | None,
        o.option("Accept requests for this host name; may be repeated.", "NAME", "--allow-host"),
    ] = None,
    tokens: Annotated[
        Path | None,
        o.option("A file of users' tokens. Without it, each start makes new tokens.", "FILE.toml"),
    ] = None,
    transform: o.Transform = None,
    spillover: o.Spillover = None,
    date_order: o.DateOrder = None,
    max_upload: Annotated[int, limit("The largest upload in one request.", "MB")] = 2000,
    max_seconds: Annotated[int, limit("The longest time for one query.", "N")] = 30,
    max_memory: Annotated[int, limit("The most memory for one query.", "MB")] = 1000,
    max_rows: Annotated[int, limit("The most rows in one result.", "N")] = 100_000,
) -> None:
    """Serve the web pages and the HTTP API, and watch a folder."""
    o.archive(folder).serve(
        watch=watch,
        port=port,
        host=host,
        hosts=hosts or (),
        tokens=tokens,
        transform=transform,
        spillover=spillover,
        date_order=date_order,
        max_upload=max_upload,
        max_seconds=max_seconds,
        max_memory=max_memory,
        max_rows=max_rows,
        ready=_show_addresses,
    )


def _show_addresses(addresses: "Addresses") -> None:
    print(addresses.owner, flush=True)
    if addresses.viewer:
        say(f"Read-only, for viewers: {addresses.viewer}")
    say("The connection is not encrypted, so use TLS for other machines. Press Ctrl-C to stop.")
