"""The run folder's format, and loading a trained model from one."""
