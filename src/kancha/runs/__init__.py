"""Runs: a record of everything that ran, and for workflows a journal from which they go on after a crash."""
