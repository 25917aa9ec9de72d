"""Mistakes that a user can mend. Each message names the cause and the remedy."""


class WhyworldError(Exception):
    """The base of every error that is the user's to mend."""


class DataError(WhyworldError):
    """The recordings cannot be read, or do not suit the model or the method."""


class SettingError(WhyworldError):
    """An option has a name or a value that is not allowed."""


class ModelFileError(WhyworldError):
    """A saved model is missing, damaged or too new."""


class OutputError(WhyworldError):
    """A result cannot be written."""
