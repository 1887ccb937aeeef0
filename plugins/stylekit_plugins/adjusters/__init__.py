"""Style adjusters: a style vector for each word to be written."""
