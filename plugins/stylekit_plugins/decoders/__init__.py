"""Decoders: a content vector for each word to be written."""
