"""Defines the types that every feature shares, such as a run, a workload and an SLA."""
