"""Keypoints: small patches that can be found again in another photo of the same thing."""
