"""The built-in plugins. They reach the engine by entry points, as anyone's do."""
