"""Stored features as they are searched: the fit, the projection, and exports."""
