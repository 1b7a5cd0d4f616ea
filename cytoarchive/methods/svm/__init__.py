"""SVM gating (Toedling et al., BMC Bioinformatics 7:282, 2006).

The paper's steps are these functions of `training`:

1. `calibration_splits` sets data aside for calibration.
2. `with_noise` adds artificial noise to the training events.
3. `fit_pooled` fits subsets, pools their support vectors, and fits again.
4. `calibrate` chooses the γ and C that do best on the calibration data.

`scores` gives the test error. `gate` adds what the paper does not have: it aligns each sample to
the training samples, and warns if a sample is unlike them. A constant without a citation is our
choice; `scripts/benchmark.py gating` measures the results.
"""
