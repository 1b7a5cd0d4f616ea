"""Train, apply and share CLASSIF1 classifiers."""
