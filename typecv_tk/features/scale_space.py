"""The scale spaces of same-sized images on the device, and the kernels that read them."""

import numpy as np

from typecv_tk.kernels import descriptors, keypoints, scale_space
from typecv_tk.kernels.schedule import on_cpu
from typecv_tk.kernels.types import f32, i32, u8, u32, vec2, vec3i
from typecv_tk.runtime import download, empty, upload, upload_joined, zeros
from typecv_tk.threads import core_count

# The fields of `kernels.keypoints.Keypoint`.
KEYPOINT = np.dtype(
    [
        ("point", np.float32, 2),
        ("sigma", np.float32),
        ("response", np.float32),
        ("image", np.int32),
        ("octave", np.int32),
        ("level", np.int32),
        ("sample", np.int32),
    ]
)

_MIN_OCTAVE_SIDE = 2 * keypoints.BORDER + 2
MIN_IMAGE_SIDE = _MIN_OCTAVE_SIDE // 2

# The memory budget of a batch: enough to occupy a CPU's cores, or a small share of a GPU's memory.
_CPU_BATCH_BYTES = min(core_count(), 32) * (16 << 20)
_GPU_BATCH_BYTES = 768 << 20
# Sizes the keypoint buffer, amply for a richly textured photo. It grows if it overflows.
_PIXELS_PER_KEYPOINT = 32


class ScaleSpace:
    """Gaussian pyramids for `batch_size` images, reused between batches. Use under `on_device`."""

    def __init__(self, height: int, width: int, image_count: int):
        self.octaves: list[tuple[int, int, int]] = []
        self.stride = 0
        columns, rows = 2 * width, 2 * height
        while min(columns, rows) >= _MIN_OCTAVE_SIDE:
            self.octaves.append((self.stride, columns, rows))
            self.stride += scale_space.LEVELS * columns * rows
            columns, rows = (columns + 1) // 2, (rows + 1) // 2

        budget = _CPU_BATCH_BYTES if on_cpu() else _GPU_BATCH_BYTES
        self.batch_size = max(1, min(budget // (4 * self.stride), image_count))
        self._octaves = upload(self.octaves, vec3i)
        self.space = empty(self.batch_size * self.stride, f32)
        scratch_rows = -(-2 * height // (scale_space.BAND if on_cpu() else 1))
        padded_width = 2 * (width + scale_space.MARGIN)
        self._scratch = empty(self.batch_size * scratch_rows * padded_width, f32)
        room = self.batch_size * height * width // _PIXELS_PER_KEYPOINT
        self._keypoints = empty(room, keypoints.Keypoint)

    def build(self, images: list[np.ndarray]) -> None:
        """Build the pyramids of a batch of grey images, all uint8 or all float32."""
        element, unit = (u8, 1 / 255) if images[0].dtype == np.uint8 else (f32, 1.0)
        pixels = upload_joined(images, element)
        batch = (len(images), self.stride)
        scale_space.start_first_octave(
            pixels, unit, self.space, self._scratch, *batch, self.octaves[0]
        )
        for number, octave in enumerate(self.octaves):
            if number:
                scale_space.start_octave(self.space, *batch, self.octaves[number - 1], octave)
            scale_space.fill_octave(self.space, self._scratch, *batch, octave)

    def find_keypoints(self, thresholds: list[float]) -> np.ndarray:
        """`KEYPOINT` records in no fixed order, given each image's response threshold."""
        arrays = (self.space, upload(thresholds, f32))
        total = zeros(1, i32)
        for number, octave in enumerate(self.octaves):
            keypoints.find_keypoints(*arrays, self.stride, octave, number, self._keypoints, total)
        count = int(download(total)[0])
        if count > self._keypoints.shape[0]:
            self._keypoints = empty(count + count // 4, keypoints.Keypoint)
            return self.find_keypoints(thresholds)
        return download(self._keypoints)[:count].view(KEYPOINT)[:, 0]

    def orient(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The keypoints numbered `chosen`, once for each dominant orientation, and the angles."""
        if len(chosen) == 0:
            return chosen, np.zeros(0, np.float32)
        angles = empty(len(chosen), vec2)
        descriptors.orient(*self._with_keypoints(chosen), angles)
        angles = download(angles).ravel()
        places = np.flatnonzero(angles != descriptors.NO_ANGLE)
        return chosen[places // 2], angles[places]

    def describe(self, chosen: np.ndarray, angles: np.ndarray) -> np.ndarray:
        """The descriptors (N, 128) of the keypoints numbered `chosen`, turned by `angles`."""
        if len(chosen) == 0:
            return np.zeros((0, descriptors.LENGTH), np.uint8)
        words = empty(len(chosen) * descriptors.WORDS, u32)
        descriptors.describe(*self._with_keypoints(chosen), upload(angles, f32), words)
        return download(words).view(np.uint8).reshape(-1, descriptors.LENGTH)

    def _with_keypoints(self, chosen: np.ndarray) -> tuple:
        return self.space, self._octaves, self.stride, self._keypoints, upload(chosen, i32)
