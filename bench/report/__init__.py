"""Presents runs, hosts and uploads as text, tables, chart data and JSON, for every front end."""
