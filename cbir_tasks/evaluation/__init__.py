"""Relevance, ranks, measures and significance."""
