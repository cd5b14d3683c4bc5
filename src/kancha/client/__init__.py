"""Kancha's HTTP client."""
