"""The format of a run folder. docs/runs.md describes it."""
