"""The run folder: its files, its record, its results, and when two runs are the same one.

docs/runs.md describes the format. migrate.py alone knows the older one.
"""
