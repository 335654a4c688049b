"""Views, distances, nearest neighbors, filters and re-ranking."""
