"""The report's pictures of where in the image a source's points lie, and how they miss."""

import html
from collections.abc import Sequence

import numpy as np

from typecv_tk.sfm.reconstruction import Reconstruction
from typecv_tk.widgets import palette

_CELLS = 16  # along the long side
_MIN_IN_CELL = 5  # observations, for their mean to say something
# A mean residual of this share of the long side is drawn one cell long: 0.5 px at 640.
_FULL_RESIDUAL = 1 / 1280
_NOTE = (
    "<p>Left: where each source's points lie in its pictures, from few (violet) to many (yellow)."
    " The lens is only a guess in grey cells. Right: each cell's mean residual. Noise cancels"
    " there, so long lines in a swirl or a ring mean that the lens model does not fit.</p>"
)


def panels(result: Reconstruction, residuals: Sequence[np.ndarray]) -> str:
    """Two pictures for each source and each size of its images. `residuals` are by map."""
    groups: dict[tuple[int, int, int], list[np.ndarray]] = {}
    for shown, own in zip(result.maps, residuals, strict=True):
        kinds = [(view.source, view.camera.width, view.camera.height) for view in shown.views]
        for kind in set(kinds):
            seen = np.array([other == kind for other in kinds])[shown.scene.observed_views]
            groups.setdefault(kind, []).append(np.hstack([shown.scene.pixels[seen], own[seen]]))
    articles = (
        f"<article><h3>{html.escape(result.sources[source].label)}"
        f" <span>{width}×{height}</span></h3>"
        f"<div>{_figures((width, height), *np.hsplit(np.vstack(parts), 2))}</div></article>"
        for (source, width, height), parts in sorted(groups.items())
    )
    return f'{_NOTE}<div class="lenses">{"".join(articles)}</div>' if groups else ""


def cell_means(
    size: tuple[int, int], pixels: np.ndarray, residuals: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The count (columns, rows) and the mean residual (columns, rows, 2) in a grid of cells."""
    shape = np.maximum(np.round(np.multiply(size, _CELLS / max(size))), 1).astype(int)
    cells = tuple(np.clip((pixels + 0.5) / size * shape, 0, shape - 1).astype(int).T)
    counts, sums = np.zeros(shape, int), np.zeros((*shape, 2))
    np.add.at(counts, cells, 1)
    np.add.at(sums, cells, np.nan_to_num(residuals))
    return counts, sums / np.maximum(counts, 1)[..., None]


def _figures(size: tuple[int, int], pixels: np.ndarray, residuals: np.ndarray) -> str:
    counts, means = cell_means(size, pixels, residuals)
    colors, full_px = (
        palette.heat(np.sqrt(counts / max(counts.max(), 1))),
        _FULL_RESIDUAL * max(size),
    )
    squares = "".join(
        f'<rect x="{x}" y="{y}" width="0.94" height="0.94" fill="#{colors[x, y].tobytes().hex()}"/>'
        for x, y in np.argwhere(counts)
    )
    lines = "".join(
        f'<circle cx="{x + 0.5}" cy="{y + 0.5}" r="0.07"/>'
        f'<path d="M{x + 0.5} {y + 0.5}l{dx:.2f} {dy:.2f}" stroke="{palette.ORANGE}"/>'
        for x, y in np.argwhere(counts >= _MIN_IN_CELL)
        for dx, dy in [means[x, y] / full_px]
    )
    columns, rows = counts.shape

    def figure(shapes: str, caption: str) -> str:
        return (
            f'<figure><svg viewBox="0 0 {columns} {rows}" fill="currentColor" stroke-width="0.12">'
            f'<rect width="{columns}" height="{rows}" fill="var(--tk-grid)"/>{shapes}</svg>'
            f"<figcaption>{caption}</figcaption></figure>"
        )

    return figure(squares, f"points in {np.mean(counts > 0):.0%} of the image") + figure(
        lines, f"a line as long as a cell is {full_px:.2g} px"
    )
