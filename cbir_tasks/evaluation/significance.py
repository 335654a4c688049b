"""Intervals and paired tests for means over queries that come in clusters.

Queries of one class succeed and fail together, so the classes are the independent observations.
The standard error is the jackknife's, leaving out one cluster at a time, with Student's t. For
clusters of one size that is the ordinary t interval or paired t test on the cluster means.
"""

from typing import NamedTuple

import numpy as np

from ..kernels.arrays import Array

CONFIDENCE, SIGNIFICANT = 0.95, 0.05


class Estimate(NamedTuple):
    """A mean, its confidence interval, and the two-sided p-value against a mean of zero.

    With fewer than two clusters there is only the mean.
    """

    mean: float
    low: float | None = None
    high: float | None = None
    p: float | None = None


def estimate(values: Array, clusters: Array) -> Estimate:
    """Estimate the mean of values whose clusters are numbered 0, 1, ... without gaps."""
    mean = float(values.mean())
    sizes = np.bincount(clusters)
    if len(sizes) < 2:
        return Estimate(mean)
    from scipy.special import stdtr, stdtrit

    shifts = np.bincount(clusters, values - mean) / (len(values) - sizes)
    error = float(np.sqrt((len(sizes) - 1) * np.mean(shifts**2)))
    # A few large clusters among small ones are worth fewer observations than their number.
    freedom = max(1.0, len(values) ** 2 / float(sizes @ sizes) - 1)
    # Scores that agree but for rounding are no evidence of a difference, however steadily.
    if error < 1e-12:
        return Estimate(mean, mean, mean, float(abs(mean) < 1e-12))
    margin = error * float(stdtrit(freedom, (1 + CONFIDENCE) / 2))
    p = 2 * float(stdtr(freedom, -abs(mean) / error))
    return Estimate(mean, mean - margin, mean + margin, p)


def holm(p_values: Array) -> Array:
    """Holm's adjusted p-values, which bound the chance of any false finding among the tests."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)
