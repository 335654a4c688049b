"""Files that name images by their paths or URLs."""
