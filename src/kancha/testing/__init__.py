"""Fakes for testing agents without a real model."""
