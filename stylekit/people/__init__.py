"""People's ratings: gathering them, and setting metrics against them."""
