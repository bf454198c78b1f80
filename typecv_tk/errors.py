"""The errors of the toolkit. A bad argument raises the built-in `ValueError`."""


class InputError(OSError):
    """A file is missing or cannot be read."""


class DeviceError(RuntimeError):
    """A backend is unavailable or has failed."""


class GeometryEstimationError(Exception):
    """The data holds no reliable geometry."""
