"""Import, define, train and evaluate gates."""
