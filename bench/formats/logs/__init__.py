"""Reads the per-item logs of other evaluation tools."""
