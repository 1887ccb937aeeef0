"""A recipe and a system in, a result out."""
