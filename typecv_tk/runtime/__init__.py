"""Our use of Taichi: the backend, its lock, and arrays on the device."""

from typecv_tk.kernels.internals.program import current_program
from typecv_tk.runtime.arrays import (
    DeviceArray,
    Resident,
    constant,
    download,
    empty,
    reused,
    upload,
    upload_joined,
    zeros,
)
from typecv_tk.runtime.backends import backend, chosen_backend, init, on_device
from typecv_tk.runtime.staging import upload_staged

__all__ = [
    "DeviceArray",
    "Resident",
    "backend",
    "chosen_backend",
    "constant",
    "current_program",
    "download",
    "empty",
    "init",
    "on_device",
    "reused",
    "upload",
    "upload_joined",
    "upload_staged",
    "zeros",
]
