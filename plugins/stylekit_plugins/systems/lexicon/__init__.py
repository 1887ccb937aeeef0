"""A rule-based system. Start at system.py."""
