import io
import os
import re
import subprocess
import sys
from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

from cytoarchive.cli import progress
from cytoarchive.cli.tables import print_table

STYLE_CODE = re.compile(r"\x1b\[[\d;]*[mK]")


class Terminal(io.StringIO):
    def isatty(self):
        return True


def printed(names, rows, stream, width=80):
    with patch("sys.stdout", stream), patch.dict(os.environ, COLUMNS=str(width), TERM="xterm"):
        print_table(names, rows)
    return STYLE_CODE.sub("", stream.getvalue())


def test_a_piped_table_has_one_line_for_each_row():
    text = printed(["id", "n"], [("a b\nc", 1.5), ("\x1b[2J", None)], io.StringIO(), width=5)
    assert text == "id       n\n-----  ---\na b c  1.5\n [2J\n"


def test_a_terminal_wraps_text_and_reads_no_markup():
    text = printed(["[b]id", "note"], [("[red]a[/]", ":smile: " + "word " * 20)], Terminal(), 40)
    assert all(part in text for part in ("[b]id", "[red]a[/]", ":smile:"))
    assert max(map(len, text.splitlines())) <= 40


cells = st.lists(st.text("ab[]/:\\", min_size=1, max_size=25), max_size=6).map(" ".join)


@given(st.lists(st.tuples(cells, cells, cells), min_size=1, max_size=3), st.integers(10, 120))
def test_no_word_is_split_or_lost_on_a_terminal(rows, width):
    words = printed(["x", "y", "z"], rows, Terminal(), width).split()
    expected = ["x", "y", "z", *(word for row in rows for cell in row for word in cell.split())]
    assert sorted(word for word in words if word.strip("-─")) == sorted(expected)


def test_the_progress_bar_is_one_line_and_is_cleared(monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    monkeypatch.setattr(progress, "TERMINAL_INTERVAL", 0)
    line = progress.ProgressLine()
    line("Gate [b]", 1, 2000)
    assert re.match(r"\rGate \[b\] .* 1 of 2,000", STYLE_CODE.sub("", terminal.getvalue()))
    line("Gate [b]", 2000, 2000)
    assert terminal.getvalue().endswith(progress.CLEAR_LINE) and "\n" not in terminal.getvalue()


def test_a_piped_query_imports_no_slow_library(cohort):
    command = [sys.executable, "-X", "importtime", "-m", "cytoarchive", "sql", cohort.archive.path]
    imports = subprocess.run([*command, "SELECT 1"], capture_output=True, text=True).stderr
    packages = set(re.findall(r"\| +(\w+)", imports))
    assert "duckdb" in packages and not packages & {"rich", "matplotlib", "sklearn", "numba"}
