"""Greedy, beam and sampled search, written once for every model."""
