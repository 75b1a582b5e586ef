"""Faults that a user can put right. Each message is one line that names the cause."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike


class FcosError(Exception):
    """The command line prints these without a traceback."""


class ModelError(FcosError):
    """A model or checkpoint is missing, damaged or too new."""


class ImageError(FcosError):
    """The bytes are not a picture that can be read."""


class TooLargeError(ImageError):
    """The picture has more bytes or pixels than the limit."""


class DeviceError(FcosError):
    """The device that was asked for cannot be used."""


class SettingsError(FcosError):
    """A setting has a value that cannot be used."""


class RequestError(FcosError):
    """A parameter or the form of a request is wrong."""


class UnauthorizedError(FcosError):
    """The API key is missing or wrong."""


class StalledError(FcosError):
    """An upload did not arrive in time."""


class HungUpError(FcosError):
    """The caller has gone."""


class QueueFullError(FcosError):
    """As many pictures are waiting as the queue holds."""


class UploadsFullError(FcosError):
    """Uploads in flight hold all the memory that they may."""


class DeadlineError(FcosError):
    """The result was not ready in time."""


class InferenceError(FcosError):
    """The model failed on a batch."""


def one_line(error: BaseException) -> str:
    return " ".join(str(error).split())


@contextmanager
def naming(file: PathLike[str]) -> Iterator[None]:
    """Adds the file's name to a picture's error, for callers that read many."""
    try:
        yield
    except ImageError as error:
        raise ImageError(f"{file}: {error}") from None
