"""The one kind of error that a user is expected to read and mend."""


class UserError(ValueError):
    """Bad input or a missing part. The command line prints the message without a traceback."""
