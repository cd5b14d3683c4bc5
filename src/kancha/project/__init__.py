"""Builds a running project from its config. All wiring is here."""
