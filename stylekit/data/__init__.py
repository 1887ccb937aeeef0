"""Corpora, vocabularies, batches and the files that they come from."""
