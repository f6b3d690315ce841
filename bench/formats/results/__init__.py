"""Reads the result files of load-testing tools, with one module for each tool."""
