"""Tell what a case counts as, from its typed diagnosis and its stated state of disease."""
