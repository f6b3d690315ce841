"""Turns a decision into sentences, tables, chart data and JSON."""
