"""Keep the FINE indexes current."""
