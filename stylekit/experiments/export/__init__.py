"""Writing a finished run's system as a folder that can be given to others."""
