"""Fisher information nonparametric embedding (Finn et al., Cytometry B 76:1, 2009).

The paper's three steps are:

1. Estimate each sample's density: `density.Density`, with `density.maximal_smoothing`.
2. Compute the Kullback-Leibler divergences: `divergence.divergence_matrix`.
3. Lay the samples out on a map: `embedding.geodesics` and `embedding.classical_mds`.

The other modules make this a search that is fast on a large archive. A constant without a citation
is our choice; `scripts/benchmark.py` measures the results under `fine`, `retrieval` and `search`.
"""
