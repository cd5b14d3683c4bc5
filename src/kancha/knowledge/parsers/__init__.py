"""Parsers turn a file into blocks of text."""

from kancha.knowledge.parsers.blocks import Block
from kancha.knowledge.parsers.dispatch import Parser, Parsers, Source

__all__ = ["Block", "Parser", "Parsers", "Source"]
