"""Import, define, train, apply and evaluate gates."""
