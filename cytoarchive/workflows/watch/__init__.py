"""A folder that feeds the archive."""
