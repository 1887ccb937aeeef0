"""What `stylekit new` writes: one working plugin of each kind. Nothing imports these."""
