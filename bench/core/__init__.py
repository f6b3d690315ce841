"""The values that every part shares, such as a run, a workload and an SLA, and the catalogue."""
