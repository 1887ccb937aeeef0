"""Scoring rewrites."""
