"""Bags of words under tf-idf weights, and their cosines."""

import taichi as ti

from typecv_tk.kernels.schedule import heavy_tasks, light_tasks
from typecv_tk.kernels.types import Array, Array2, f32, i32


@ti.kernel
def compare_bags(counts: Array2[i32], idf: Array[f32], bags: Array2[f32], cosines: Array2[f32]):
    """The cosine of every two rows of word `counts`; `idf` and `bags` are room to work in."""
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
    light_tasks()
    for a, b in ti.ndrange(images, images):
        total = 0.0
        for word in range(words):
            total += bags[a, word] * bags[b, word]
        cosines[a, b] = total
