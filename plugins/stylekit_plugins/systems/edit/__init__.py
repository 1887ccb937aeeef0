"""A system that tags its source's words with edits. Start at system.py."""
