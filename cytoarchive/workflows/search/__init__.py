"""Ask the archive: nearest cases, phenotypes, and how well that works."""
