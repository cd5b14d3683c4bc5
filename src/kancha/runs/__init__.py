"""The record of what ran."""
