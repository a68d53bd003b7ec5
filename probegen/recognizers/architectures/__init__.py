"""Model adapters, which implement the inputs and the decoding of each architecture."""
