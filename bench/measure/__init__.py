"""Benchmarks a model: starts or reaches its server, sends load, and yields steps.

It has no store.
"""
