"""The error for input that the user can put right."""


class InputError(ValueError):
    """A file, column or option cannot be used. The message names the cause, in one line."""
