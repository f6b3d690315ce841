"""Comparing candidates, ranking them, and the prices that both use."""
