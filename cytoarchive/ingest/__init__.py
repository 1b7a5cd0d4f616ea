"""Bring files and case sheets into the archive.

The command line, uploads and the watched folder all take a sheet's rows through the same steps:

1. `row_files` finds the file that came with each row, if any.
2. `matching` decides which samples or cases the row is about, with `earlier_rows` and `by_name`.
3. `linking` decides which of its cells apply, and `checks` refuses what would mix up two people.
4. `writing` stores the result, and reports every value that was overwritten.

`add` reads new files (`reading`) and gives their samples ids (`new_samples`) between steps 2 and 3.
"""
