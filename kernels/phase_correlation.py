"""Phase correlation (Kuglin and Hines, 1975) of pairs of small square images.

Complex numbers are vec2. Both images of a pair share one transform, as its real and imaginary part.
"""

import math

import taichi as ti

from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.schedule import few_tasks
from typecv_tk.kernels.types import Array, Array3, Template, i32, u8, vec2, vec3

# Frequencies weaker than this, in grey levels, are rounding noise and lose their vote.
_NOISE_FLOOR = 0.05


@ti.func
def _times(a, b):
    return vec2(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x)


@ti.func
def _fft(values: Template, start, stride, side):
    """Transform `side` values in place. They come in order, and leave in bit-reversed order."""
    half = side // 2
    while half > 0:
        for k in range(half):
            angle = -math.pi * k / half
            turn = vec2(ti.cos(angle), ti.sin(angle))
            i = k
            while i < side:
                low, high = start + i * stride, start + (i + half) * stride
                a, b = values[low], values[high]
                values[low], values[high] = a + b, _times(a - b, turn)
                i += 2 * half
        half >>= 1


@ti.func
def _fft2(values: Template, first, count, side):
    """Transform `count` square images that start at `first`; each axis ends up bit-reversed."""
    few_tasks()
    for row in range(count * side):
        _fft(values, first + row * side, 1, side)
    few_tasks()
    for image, x in ti.ndrange(count, side):
        _fft(values, first + image * side * side + x, side, side)


@ti.func
def _reversed(index, side):
    """Where the transform leaves entry `index`, which wraps round."""
    bits = index & (side - 1)
    bits = (bits & 0x55) << 1 | (bits >> 1) & 0x55
    bits = (bits & 0x33) << 2 | (bits >> 2) & 0x33
    bits = (bits & 0x0F) << 4 | bits >> 4
    return (bits * side) >> 8


@ti.func
def _at(values: Template, start, x, y, side):
    return values[start + _reversed(y, side) * side + _reversed(x, side)]


@ti.func
def _hann(index, side):
    return 0.5 - 0.5 * ti.cos(2 * math.pi * (index + 0.5) / side)


@kernel
def correlate(images: Array3[u8], work: Array[vec2], found: Array[vec3]):
    """For images 2i and 2i + 1, find the shift (x, y) from the first to the second, and the peak.

    The side is a power of two from 8 to 256; `work` has a cell for each pixel of `images`. The peak
    is the root of the energy within a pixel of the maximum: 1 for equal images, and 0.6 or more
    for a small pure shift, whole or not.
    """
    count, side = found.shape[0], images.shape[1]
    area = side * side
    surfaces = count * area

    few_tasks()
    for pair, y in ti.ndrange(count, side):
        total = vec2(0)
        for x in range(side):
            total += vec2(images[2 * pair, y, x], images[2 * pair + 1, y, x])
        work[surfaces + pair * area + y] = total
        work[surfaces + pair * area + side + y] = vec2(_hann(y, side))

    few_tasks()
    for pair, y in ti.ndrange(count, side):
        sums = surfaces + pair * area
        window = sums + side
        total = vec2(0)
        for row in range(side):
            total += work[sums + row]
        for x in range(side):
            centred = vec2(images[2 * pair, y, x], images[2 * pair + 1, y, x]) - total / area
            work[pair * area + y * side + x] = centred * work[window + x] * work[window + y]

    _fft2(work, 0, count, side)

    few_tasks()
    for pair, y in ti.ndrange(count, side):
        for x in range(side):
            here, opposite = (
                _at(work, pair * area, x, y, side),
                _at(work, pair * area, -x, -y, side),
            )
            first = vec2(here.x + opposite.x, here.y - opposite.y) / (2 * side)
            second_conjugate = vec2(here.y + opposite.y, here.x - opposite.x) / (2 * side)
            cross = _times(first, second_conjugate)
            work[surfaces + pair * area + y * side + x] = cross / (cross.norm() + _NOISE_FLOOR**2)

    # The forward transform of this conjugate spectrum is the inverse of the spectrum itself.
    _fft2(work, surfaces, count, side)

    few_tasks()
    for pair, y in ti.ndrange(count, side):
        best = vec2(-1e30, 0)
        for x in range(side):
            height = _at(work, surfaces + pair * area, x, y, side).x
            if height > best[0]:
                best = vec2(height, x)
        work[pair * area + y] = best

    few_tasks()
    for pair in range(count):
        y = 0
        for row in range(side):
            if work[pair * area + row][0] > work[pair * area + y][0]:
                y = row
        x = i32(work[pair * area + y][1])
        energy, mass, moment = 0.0, 1e-20, vec2(0)
        for dy, dx in ti.ndrange((-1, 2), (-1, 2)):
            height = ti.max(_at(work, surfaces + pair * area, x + dx, y + dy, side).x / area, 0)
            energy += height * height
            mass += height
            moment += height * vec2(dx, dy)
        whole = vec2(((x + side // 2) & (side - 1)), ((y + side // 2) & (side - 1))) - side // 2
        found[pair] = vec3(whole + moment / mass, ti.sqrt(energy))
