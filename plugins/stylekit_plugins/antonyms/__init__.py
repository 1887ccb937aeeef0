"""Temporary targets for sentences with no pairs, made by swapping antonyms. Start at targets.py."""
