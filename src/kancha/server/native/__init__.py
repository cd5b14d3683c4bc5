"""Kancha's own routes, with OpenAI's list and error conventions."""
