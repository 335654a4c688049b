"""Locations, durable writes, the local cache, and users' tables."""
