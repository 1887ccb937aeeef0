"""From a decoder's vectors to a prediction: what the built-in models share."""
