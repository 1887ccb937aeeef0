"""Reading TOML recipes, and checking them against the plugins that they name."""
