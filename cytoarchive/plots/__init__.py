"""Draw results. Nothing here reads an archive."""
