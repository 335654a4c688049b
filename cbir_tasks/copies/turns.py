"""The eight ways to turn and mirror a picture."""

import numpy as np

from ..kernels.arrays import Array

TURNS = range(8)
"""Bit 0 mirrors left and right, bit 1 top and bottom, and bit 2 first swaps the two axes."""


def turned(planes: Array, turn: int) -> Array:
    """A view of an array whose last two axes are rows and columns."""
    planes = np.swapaxes(planes, -1, -2) if turn & 4 else planes
    return planes[..., :: -1 if turn & 2 else 1, :: -1 if turn & 1 else 1]


def turn_name(turn: int) -> str:
    if turn.bit_count() % 2:
        return "turned and mirrored" if turn & 4 else "mirrored"
    return "turned" if turn else ""


def turn_orders(side: int) -> Array:
    """For each turn, the order in which it puts the flattened values of a square."""
    square = np.arange(side * side).reshape(side, side)
    return np.array([turned(square, turn).ravel() for turn in TURNS])
