"""Examples, filters, re-ranking and explanations."""
