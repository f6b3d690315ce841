"""Compares and ranks candidates: their capacity, their cost and the verdict. It has no I/O."""
