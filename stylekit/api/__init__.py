"""The functions and classes that a Python program uses. `tune` is in tuning/function.py."""
