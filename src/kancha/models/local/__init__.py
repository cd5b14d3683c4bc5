"""The built-in provider: models that run on this machine."""
