"""Find the nearest cases and phenotypes, and measure how well that works."""
