"""Human evaluation: gathering people's ratings, and correlating metrics with them."""
