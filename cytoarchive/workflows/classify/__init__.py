"""Train, read and share CLASSIF1 classifiers."""
