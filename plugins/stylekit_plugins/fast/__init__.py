"""Faster forms of plain torch operations. Each is tested against the plain form that it names."""
