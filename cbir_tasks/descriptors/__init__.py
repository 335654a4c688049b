"""Pixels to arrays. Each subpackage declares its descriptors apart from their code, so that
planning and help need not load numba, OpenCV or torch."""
