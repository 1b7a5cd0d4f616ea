"""Valet's CLASSIF1 triple-matrix classifiers, and their features. Arrays only."""
