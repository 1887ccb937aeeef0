"""Ways to cut text into tokens and put it back."""
