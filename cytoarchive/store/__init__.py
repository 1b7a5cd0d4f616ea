"""The folder on disk: its catalog, files and locks."""
