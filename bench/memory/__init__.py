"""Works out whether a model fits in a GPU's memory, and how much KV cache is left."""
