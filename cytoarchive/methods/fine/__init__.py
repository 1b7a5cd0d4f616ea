"""Fisher Information Non-parametric Embedding (Finn et al., Cytometry B 76:1, 2009)."""
