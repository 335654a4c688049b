"""Distances, and the search for the nearest rows under them."""
