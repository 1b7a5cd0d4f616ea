"""Correct, export, erase, verify and back up an archive."""
