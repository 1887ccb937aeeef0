"""The system that a [model] table builds. Start at system.py."""
