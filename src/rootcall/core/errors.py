"""The failures that are not bugs. Each message is one line that names the cause and, if known, the fix."""


class RootcallError(Exception):
    """Something outside rootcall went wrong."""


class InputError(RootcallError, ValueError):
    """A flag, a file, a setting or an argument is wrong."""


class BackendError(RootcallError):
    """An outside system failed to answer. The gateway records it as evidence with status `error`."""


class StatusError(BackendError):
    """A server answered with an HTTP status that is no success."""

    def __init__(self, status: int, message: str, wait: float | None = None) -> None:
        """`wait` is the pause in seconds that the server asked for."""
        super().__init__(message)
        self.status, self.wait = status, wait
