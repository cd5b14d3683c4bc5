"""What the loop records in a run's journal. Their names and fields are stored: add to them, and rename nothing."""

from kancha.agents.calls import Outcome
from kancha.agents.reply import Reply
from kancha.core.events import Response
from kancha.core.model import Finish
from kancha.core.tool import ToolResult
from kancha.core.usage import Usage
from kancha.knowledge.quotes import Findings

STORED_TYPES = (Findings, Finish, Outcome, Reply, Response, ToolResult, Usage)
