"""Keypoint search: an inverted file proposes pictures, and geometry decides."""
