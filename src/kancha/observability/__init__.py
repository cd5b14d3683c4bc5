"""Logs, and word of work in progress."""
