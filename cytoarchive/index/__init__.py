"""Fit the FINE indexes, and extend them as samples arrive."""
