"""Workflows and runs on a Kancha server, with the methods that `kancha.Project` has for its own."""

from kancha.client.remote import RemoteProject, RemoteRun, RemoteWorkflow, RunError
from kancha.client.shapes import JournalEntry, RunEvent, RunRecord

__all__ = ["JournalEntry", "RemoteProject", "RemoteRun", "RemoteWorkflow", "RunError", "RunEvent", "RunRecord"]
