"""The command line: parse, call the Archive, show."""

import gc
import io
import os
import sys

from cytoarchive.errors import CytoarchiveError


def main() -> None:
    # Importing libraries makes many objects and no garbage, so collecting then only costs time.
    gc.set_threshold(200_000)
    from cytoarchive.cli.app import app
    from cytoarchive.cli.output import say

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")  # Ignore the locale.
    try:
        app(prog_name="cytoarchive")
    except CytoarchiveError as error:
        say(f"error: {error}")
        sys.exit(1)
    except BrokenPipeError:  # The program that reads the output, such as `head`, has stopped.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    finally:
        gc.freeze()
