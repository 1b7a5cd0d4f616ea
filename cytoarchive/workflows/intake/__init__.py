"""Bring files and sheets in."""
