"""From TOML files to one frozen config.

`read_recipe` (recipe.py) reads a file, its ancestors and any `--set`. `Recipe.resolve` merges them
into a `Config` (config.py), which is all that the rest of the engine sees. settings.py has the
engine's own keys. layers.py, merge.py, network.py, tune.py and resolve.py do the merging, and
nothing outside this package imports them.
"""
