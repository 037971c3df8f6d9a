"""The command's own exception."""


class UsageError(Exception):
    """The command cannot do what was asked. It is shown without a traceback."""
