"""`stylekit init`: from a user's files to a first recipe. Start at draft.py."""
