"""Failures that are reported as a message, without a traceback."""


class CratehouseError(Exception):
    """An expected failure. The message names the cause and the remedy."""


class TransientError(CratehouseError):
    """A failure that may pass by itself, such as a server that does not answer. Flow runs retry it."""


class WriteError(CratehouseError):
    """The system refused a write, for instance because the disk is full."""
