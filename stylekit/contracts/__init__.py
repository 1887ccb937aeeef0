"""What each kind of plugin must do: one file a kind."""
