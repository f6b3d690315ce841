"""Widens confidence intervals when several comparisons are made at once."""

from statistics import NormalDist


def bonferroni_factor(rivals: int) -> float:
    """Returns the factor by which a 95% interval must grow for so many comparisons (Bonferroni)."""
    quantile = NormalDist().inv_cdf
    return quantile(1 - 0.025 / rivals) / quantile(0.975)
