"""The system `neural`, which a recipe's [model] table builds. Start at system.py.

It uses the same `System` and `Training` contracts as any plugin, and the engine never imports it.
"""
