"""Searching over a recipe's keys. This is the only package that imports Ray."""
