"""What the client raises. Each carries the message of the server or the program that refused."""


class CleaveError(Exception):
    """Any failure."""


class InvalidInputError(CleaveError, ValueError):
    """A setting, a table or a file is wrong."""


class NotFoundError(InvalidInputError, LookupError):
    """There is no such dataset, job or vertex."""


class UnavailableError(CleaveError):
    """The server, or a daemon that it needs, does not answer."""


class VersionError(CleaveError):
    """This client cannot work with the server, or with the installed program."""


class JobFailedError(CleaveError):
    """A job has failed or been cancelled."""
