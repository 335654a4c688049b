"""The cbir command."""
