"""The failures that are not bugs. Each message is one line that names the cause and, if known, the cure."""


class RootcallError(Exception):
    """Something outside rootcall went wrong."""


class InputError(RootcallError, ValueError):
    """A flag, a file, a setting or an argument is wrong."""


class BackendError(RootcallError):
    """An outside system failed to answer. The gateway records it as evidence with status `error`."""
