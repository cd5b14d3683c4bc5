"""What can go wrong with a workflow. All of these are `KanchaError`s."""

from kancha.core.errors import ConfigError, KanchaError, RequestError


class WorkflowError(KanchaError):
    """Base of the errors here. Like a builtin exception, it takes any arguments or none."""

    def __init__(self, *args: object, param: str | None = None, code: str | None = None) -> None:
        super().__init__(str(args[0]) if args else "", param=param, code=code)
        self.args = args


class WorkflowValidationError(WorkflowError, ConfigError):
    """A step's signature is wrong, or the steps do not fit together."""

    code = "invalid_workflow"


class WorkflowConfigurationError(WorkflowError, ConfigError):
    """The workflow has no steps, or not exactly one kind of start event and one kind of stop event."""

    code = "invalid_workflow"


class WorkflowRuntimeError(WorkflowError):
    """A run was asked for something that it cannot do."""


class WorkflowTimeoutError(WorkflowError):
    """A run took longer than the workflow's `timeout`."""

    code = "workflow_timeout"


class StepTimeoutError(WorkflowError, TimeoutError):
    """One attempt at a step took longer than the step's `timeout`."""

    code = "step_timeout"


class WorkflowCancelledByUser(WorkflowError):  # noqa: N818
    """The run was cancelled."""

    code = "cancelled"


class WorkflowDone(WorkflowError):  # noqa: N818
    """Kancha never raises this; it is here for code that names it."""


class WorkflowStepDoesNotExistError(WorkflowError, RequestError):
    """The workflow has no step of that name."""

    code = "unknown_step"


class ContextSerdeError(WorkflowError):
    """A context cannot be saved, or what was saved cannot be loaded."""


class ContextStateError(WorkflowError):
    """A method of the context was called where it has no meaning: before the run, or outside a step."""


class JournalMismatchError(WorkflowError):
    """The workflow's code has changed, so that it no longer fits what a run has recorded."""

    code = "journal_mismatch"
