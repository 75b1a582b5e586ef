"""Faults that a user can put right. Each message is one line that names the cause."""


class FcosError(Exception):
    """The command line prints these without a traceback."""


class ModelError(FcosError):
    """A model or checkpoint is missing, damaged or too new."""


class ImageError(FcosError):
    """The bytes are not a picture that can be read."""
