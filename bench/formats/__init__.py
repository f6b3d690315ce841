"""Reads the files and formats that come from outside Sizeup, and writes those that leave it."""
