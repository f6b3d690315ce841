"""Predicts latency and capacity without a GPU, by simulating how vLLM batches requests.

The simulator's costs come from a measured run (`calibration`), or else from the card's
specifications (`rough`). Either gives a `Basis`, from which `curves` or `single_steps` makes a
predicted run.
"""
