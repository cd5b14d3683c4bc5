"""Fakes for testing agents without a real model."""

from kancha.testing.script import Call, Cut, Fail, Hang, Interleave, Refuse, Say, ScriptedModel, Think
from kancha.testing.server import serve

__all__ = ["Call", "Cut", "Fail", "Hang", "Interleave", "Refuse", "Say", "ScriptedModel", "Think", "serve"]
