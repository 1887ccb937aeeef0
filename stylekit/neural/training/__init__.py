"""From a corpus to trained weights. Start at trainer.py."""
