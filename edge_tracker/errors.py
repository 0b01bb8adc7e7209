"""Exception types. Each error message states the cause and how to fix it."""


class EdgeTrackerError(Exception):
    """Base class of all exceptions in this package."""


class InputError(EdgeTrackerError, ValueError):
    """A frame, box, depth image or option is invalid."""


class StateError(EdgeTrackerError, RuntimeError):
    """A method was called in an invalid state, such as `update` before `init`."""


class ModelError(EdgeTrackerError):
    """A checkpoint or bundle is missing, corrupt or too new, or its graphs fail validation."""


class BackendError(EdgeTrackerError):
    """The requested backend or precision cannot run on this machine."""


class SourceError(EdgeTrackerError):
    """A video, image directory or camera cannot be read."""


class DataError(EdgeTrackerError):
    """A dataset, annotation file or recipe cannot be read."""


class LinkError(EdgeTrackerError):
    """A MAVLink connection cannot be opened, or has failed."""


class MissingExtraError(EdgeTrackerError, ImportError):
    """An optional dependency is not installed."""
