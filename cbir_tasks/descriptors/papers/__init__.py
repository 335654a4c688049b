"""Declarations."""

from ..declaration import Descriptor

DESCRIPTORS: list[Descriptor] = []
