"""One unit vector for each image, by three methods, and the cosines between them."""

import taichi as ti

from typecv_tk.kernels.descriptors import LENGTH
from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.schedule import heavy_tasks, medium_tasks
from typecv_tk.kernels.types import Array, Array2, Template, f32, f64, i32, u8

_RUN = 4  # bytes of a descriptor that one task sums
_QUERIES = 4


@ti.func
def _normalize(rows: Template, row, start, end):
    """Give a stretch of a row unit length, unless it is nothing but rounding."""
    squares = 0.0
    for i in range(start, end):
        squares += rows[row, i] ** 2
    scale = ti.select(squares > 1e-6, 1 / ti.sqrt(ti.max(squares, 1e-6)), 0)
    for i in range(start, end):
        rows[row, i] *= scale


@kernel
def weigh_bags(counts: Array2[i32], idf: Array[f32], bags: Array2[f32]):
    """Rows of word `counts` under tf-idf weights; `idf` is room to work in."""
    images, words = counts.shape
    heavy_tasks()
    for word in range(words):
        holders = 0
        for image in range(images):
            holders += counts[image, word] > 0
        idf[word] = ti.log((images + 1) / (holders + 1)) + 1
    heavy_tasks()
    for image in range(images):
        squares = 0.0
        for word in range(words):
            squares += counts[image, word] * idf[word] ** 2
        for word in range(words):
            bags[image, word] = idf[word] * ti.sqrt(counts[image, word] / ti.max(squares, 1))


@kernel
def sum_by_word(
    descriptors: Array[u8], words: Array[i32], offsets: Array[i32], first: i32, sums: Array2[i32]
):
    """Add each descriptor to its word's stretch of its image's row, from the image `first` on."""
    heavy_tasks()
    for image, i in ti.ndrange(offsets.shape[0] - 1, LENGTH // _RUN):
        for row in range(offsets[image], offsets[image + 1]):
            for k in range(i * _RUN, (i + 1) * _RUN):
                column = words[row] * LENGTH + k
                sums[first + image, column] = sums[first + image, column] + i32(
                    descriptors[row * LENGTH + k]
                )


@kernel
def aggregate_residuals(sums: Array2[i32], counts: Array2[i32], vlads: Array2[f32]):
    """VLAD about each word's mean over all the images, normalised by word and then as a whole."""
    images, words = counts.shape
    medium_tasks()
    for column in range(words * LENGTH):
        total, count = f64(0.0), 0
        for image in range(images):
            total += sums[image, column]
            count += counts[image, column // LENGTH]
        mean = total / ti.max(count, 1)
        for image in range(images):
            vlads[image, column] = f32(sums[image, column] - counts[image, column // LENGTH] * mean)
    heavy_tasks()
    for image in range(images):
        for word in range(words):
            _normalize(vlads, image, word * LENGTH, (word + 1) * LENGTH)
        _normalize(vlads, image, 0, words * LENGTH)


@kernel
def standardize(pixels: Array2[u8], rows: Array2[f32]):
    """Each row of `pixels` less its mean, at unit length."""
    images, length = pixels.shape
    heavy_tasks()
    for image in range(images):
        total = 0
        for i in range(length):
            total += i32(pixels[image, i])
        for i in range(length):
            rows[image, i] = i32(pixels[image, i]) * length - total
        _normalize(rows, image, 0, length)


@kernel
def compare_rows(
    rows: Array2[f32], queries: Array[i32], first: i32, end: i32, cosines: Array2[f32]
):
    """The dot product of each of the rows `queries` with each row from `first` to `end`.

    A task takes several queries, so that a row is read from memory only once for them all.
    """
    count = queries.shape[0]
    medium_tasks()
    for row, group in ti.ndrange((first, end), (count + _QUERIES - 1) // _QUERIES):
        places, own = ti.Vector.zero(i32, _QUERIES), ti.Vector.zero(i32, _QUERIES)
        for k in ti.static(range(_QUERIES)):
            places[k] = ti.min(group * _QUERIES + k, count - 1)
            own[k] = queries[places[k]]
        totals = ti.Vector.zero(f32, _QUERIES)
        for i in range(rows.shape[1]):
            for k in ti.static(range(_QUERIES)):
                totals[k] += rows[own[k], i] * rows[row, i]
        for k in ti.static(range(_QUERIES)):
            cosines[places[k], row] = totals[k]
