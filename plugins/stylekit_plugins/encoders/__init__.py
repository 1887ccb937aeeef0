"""Encoders: a state for each source token."""
