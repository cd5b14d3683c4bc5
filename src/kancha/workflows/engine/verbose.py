"""What `Workflow(verbose=True)` shows."""

import logging

from kancha.workflows.engine.host import Note
from kancha.workflows.events import Event, StepState, WorkflowIdleEvent

MAX_LINE = 300


def tell(news: Event | Note) -> None:
    if isinstance(news, WorkflowIdleEvent):
        line = "The run is waiting."
    elif isinstance(news, Event):
        line = f"Published {news!r}"[:MAX_LINE]
    else:
        step, state, worker, given, made = news
        if state is StepState.PREPARING:
            line = f"[{step}] is queued with {given.__name__}"
        elif state is StepState.RUNNING:
            line = f"[{step}:{worker}] runs with {given.__name__}"
        else:
            line = f"[{step}:{worker}] " + (f"returned {made.__name__}" if made else "stopped")
    logger = logging.getLogger("kancha.workflows.verbose")
    logger.info(line) if logger.isEnabledFor(logging.INFO) else print(line)
