"""Systems that are not a [model]: rules, chat models, and systems made of others."""
