"""Statistics on runs and scores: percentiles, step summaries, capacity and accuracy. No I/O."""
