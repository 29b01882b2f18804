"""The ways in which a kernel fails to get the verdict `right`."""

from xeplan.models.errors import InputError


class ToolError(InputError):
    """The compiler is missing, or rejects a flag or a pass. That says nothing of the kernel."""


class NotLowered(Exception):
    """The compiler failed, crashed, timed out or left the job half done."""

    def __init__(self, reason: str, printed: tuple[str, ...] = ()) -> None:
        super().__init__(reason)
        # What the stages before the failing one gave.
        self.printed = printed


class NotSimulated(Exception):
    """The simulator cannot tell what the kernel computes."""


class TimeIsUp(NotSimulated):
    pass


class Fault(Exception):
    """The code does what the hardware leaves undefined."""
