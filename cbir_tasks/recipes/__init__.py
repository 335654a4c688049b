"""Which descriptors, on which tiles, compared how."""
