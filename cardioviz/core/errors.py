"""The package's exceptions. Each message names the cause and the remedy."""


class CardiovizError(Exception):
    """An error that the user can correct. The app shows it as a notification, and a command as one line."""


class InputError(CardiovizError, ValueError):
    """An argument, array or file is invalid."""


class OutOfRangeError(InputError):
    """The input is valid, but outside a network's training range. The solver still accepts it."""


class ResourceError(CardiovizError, RuntimeError):
    """The machine lacks the memory, device or library that the job needs."""
