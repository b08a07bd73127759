"""The errors that users see as a message, with no traceback."""


class ConsiliumError(Exception):
    """Says what is wrong, where, and what to do about it."""


class DataError(ConsiliumError):
    """A problem in a hospital's own data. Its text may quote a cell, so it never leaves the hospital."""


class NoFit(ConsiliumError):
    """These patients admit no such model. Others might."""
