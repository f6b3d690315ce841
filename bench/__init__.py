"""Sizeup: which of two models to serve, on how many GPUs, at what cost, and how sure that is."""

__version__ = "0.3.0"
