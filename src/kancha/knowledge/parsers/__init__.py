"""Parsers turn a file into blocks of text."""
