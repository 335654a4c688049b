"""Groups of copies, and which of them can be removed."""
