"""Correct, export, erase, check and copy an archive."""
