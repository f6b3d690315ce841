"""Writes the files that serve a run, and says how they differ from what was measured."""
