"""Keypoints: small patches that can be found again in another photo of the same thing."""

from ..declaration import Descriptor, Parameter

KEYPOINTS = Descriptor(
    "keypoints",
    f"{__name__}.extraction:keypoints",
    "Place, size, direction and a code of 128 bits for each of the most marked blobs",
    {
        "points": Parameter(544, low=32, high=8000),
        "pixels": Parameter(170_000, low=10_000, high=2_000_000),
    },
    dtype="uint8",
    milliseconds=7,
)
DESCRIPTORS = [KEYPOINTS]
