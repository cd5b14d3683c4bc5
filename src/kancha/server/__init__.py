"""The HTTP server: one package per dialect."""
