"""`cytoarchive serve`"""

from pathlib import Path
from typing import Annotated

import typer

from cytoarchive.cli import options as o
from cytoarchive.cli.output import say


def limit(help: str, metavar: str) -> typer.models.OptionInfo:
    return typer.Option(help=help, metavar=metavar, min=1)


def serve(
    folder: o.Folder,
    watch: Annotated[Path | None, o.option("Take in the files that appear here.", "DIR")] = None,
    port: Annotated[int, typer.Option(help="0 takes any free one.", metavar="N")] = 8642,
    host: Annotated[str, typer.Option(help="Where to listen.", metavar="ADDRESS")] = "127.0.0.1",
    hosts: Annotated[
        list[str] | None,
        o.option("A name that users type; may be repeated.", "NAME", "--allow-host"),
    ] = None,
    tokens: Annotated[
        Path | None, o.option("Named tokens, in place of new ones at each start.", "FILE.toml")
    ] = None,
    transform: o.Transform = None,
    spillover: o.Spillover = None,
    date_order: o.DateOrder = None,
    max_upload: Annotated[int, limit("Of one request.", "MB")] = 2000,
    max_seconds: Annotated[int, limit("Of one query.", "N")] = 30,
    max_memory: Annotated[int, limit("Of one query.", "MB")] = 1000,
    max_rows: Annotated[int, limit("Of one result.", "N")] = 100_000,
) -> None:
    """Serve the web pages and the HTTP API, and watch a folder."""
    from cytoarchive.preprocess.options import SampleOptions, choices
    from cytoarchive.store.store import Limits
    from cytoarchive.web import app
    from cytoarchive.web.access import Users

    users = Users.read(tokens) if tokens else Users.fresh()
    limits, options = (
        Limits(max_seconds, max_memory, max_rows),
        SampleOptions(**choices(transform, spillover)),
    )
    settings = app.Settings(users, limits, max_upload, hosts or (), watch, options, date_order)

    def ready(address: str) -> None:
        print(f"{address}?token={users.everyone[0].token}", flush=True)
        if not tokens:
            say(f"Read-only, for viewers: {address}?token={users.everyone[1].token}")
        say("The connection is not encrypted; beyond this machine, use TLS. Ctrl-C stops it.")

    app.serve(folder.expanduser().absolute(), settings, host, port, ready)
