"""The exceptions that backends and callers share."""


class UsageError(ValueError):
    """Bad arguments or a bad input file. The command line prints it and exits with status 2."""


class Unavailable(UsageError):
    """A backend cannot run on this machine. The message says how to get it."""


class Unsupported(Exception):
    """Raised by a backend to decline one case. A declined case is counted, never passed."""
