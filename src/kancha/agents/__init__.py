"""The agent loop, and what it remembers."""
