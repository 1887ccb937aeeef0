"""A config in, a result out: run, sweep, load, evaluate, score and compare. Start at run.py."""
