"""Sizes running vLLM servers from their own metrics, without sending them a request.

`scraping` and `prometheus` each read a `History`. `runs` turns it into an observed run, with the
help of `traffic`, `lengths` and `fitting`.
"""
