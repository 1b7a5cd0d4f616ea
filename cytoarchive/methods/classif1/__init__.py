"""Valet's CLASSIF1 triple-matrix classifiers, and their features.

Valet's steps are these functions:

1. `triple_matrix.percentiles` finds a pair of percentiles of the reference group in each column.
2. `triple_matrix.triple_matrix` turns each value into -, 0 or +.
3. `triple_matrix.classify` matches a case with each class's mask, and `confusion_matrix` counts.
4. `sieve.sieve` chooses columns that raise the matrix's diagonal, and ends with `exclude_columns`.
5. `classifier.Classifier.fitted_to` standardises on a reference group, and `compare_classifiers`
   compares the classifiers of two laboratories.
"""
