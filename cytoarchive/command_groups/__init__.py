"""The parts of the Python interface that are `archive.gates`, `.classif1` and `.batch`."""
