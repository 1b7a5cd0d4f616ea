"""The work on one sample, from its stored values to all that is derived from them."""
