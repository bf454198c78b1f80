"""Uploads a video's frame while CUDA is still at work on the one before.

A copy to the device waits for the queued kernels. Most of its time goes into moving the bytes to
page-locked memory, and that part need not wait.
"""

from typing import Any

import numpy as np

from typecv_tk.kernels.schedule import on_cuda
from typecv_tk.runtime import cuda
from typecv_tk.runtime.arrays import DeviceArray, upload

_STAGE_BYTES = 3840 * 2160  # a 4K frame of bytes, or a 1080p one of floats


def upload_staged(values: np.ndarray, element: Any) -> DeviceArray:
    """As `upload`."""
    if on_cuda() and values.nbytes <= len(stage := cuda.locked_bytes(_STAGE_BYTES)):
        staged = stage[: values.nbytes].view(values.dtype).reshape(values.shape)
        staged[...] = values
        values = staged
    return upload(values, element)
