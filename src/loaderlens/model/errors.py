"""The exceptions that loaderlens defines."""


class TraceFileError(ValueError):
    """A saved trace or a recording folder cannot be read. The message says why."""


class TooLargeError(TraceFileError):
    """Its argument stops before the way out, which the command line words differently."""

    def __str__(self) -> str:
        return f"{self.args[0]}, pass a larger `max_bytes` to `load`."


class RecordedError(Exception):
    """Stands in for a loader's exception where the original is gone, as in a loaded trace.

    Its text is the original's, and `type_name` names the original's class.
    """

    def __init__(self, message: str, type_name: str = "Exception") -> None:
        super().__init__(message)
        self.type_name = type_name

    def __repr__(self) -> str:
        return f"{self.type_name}({str(self)!r})"


class TimeUp(BaseException):
    """Like KeyboardInterrupt, it passes through the dataset's ``except Exception``."""
