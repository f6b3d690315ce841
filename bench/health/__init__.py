"""Checks whether this machine can do Sizeup's work, and suggests a fix for each problem."""
