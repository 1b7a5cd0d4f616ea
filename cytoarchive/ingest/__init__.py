"""Bring files and case sheets in, and decide whose they are."""
