"""`result.report`: how far a reconstruction can be trusted, as one page."""

import html
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from typecv_tk.sfm.reconstruction import Reconstruction
from typecv_tk.sfm.results.pairs import Keyframe
from typecv_tk.sfm.results.sources import Source
from typecv_tk.widgets import map_notes, map_page, palette, report_images
from typecv_tk.widgets.keyframe_pictures import caption
from typecv_tk.widgets.map_edits import Edited
from typecv_tk.widgets.parts import Tag, html_of

_THUMBNAIL_EDGE = 72


class _Markup(str):
    """HTML of our own. Anything else that goes into a table is text."""


def report_page(result: Reconstruction) -> str:
    names, record = map_notes.map_names(result), result.record
    residuals = [shown.scene.residuals() for shown in result.maps]
    sections = {
        "Verdict": "".join(_verdicts(result, names)),
        "Map": map_page.viewer(Edited(result)) if result.maps else "",
        "Sources": _sources(result),
        "Coverage and residuals": report_images.panels(result, residuals),
        "Left out": _left_out(result),
        "Views": _views(result, names, residuals) if result.maps else "",
    }
    placed = sum(keyframe.registered for keyframe in result.keyframes)
    summary = (
        f"{placed:,} of {len(result.keyframes):,} keyframes and photos placed."
        f" typecv-tk {record['versions']['typecv-tk']} on {record['backend']}."
    )
    body = f"<h1>Reconstruction report</h1><p>{html.escape(summary)}</p>" + "".join(
        f"<section><h2>{title}</h2>{content}</section>"
        for title, content in sections.items()
        if content
    )
    return map_page.document("Reconstruction report", body, "report.css")


def _verdicts(result: Reconstruction, names: Sequence[str]) -> Iterator[str]:
    for name, shown in zip(names, result.maps, strict=True):
        figures = ", ".join(tag.text for tag in map_notes.figures(shown))
        yield f"<h3>{html.escape(name)} <span>{len(shown.points):,} points, {figures}</span></h3>"
        notes = map_notes.verdict(shown) + map_notes.placement(shown)
        yield f'<p class="tk-notes tk-verdict">{html_of(notes)}</p>'
        if residuals := map_notes.residuals(shown):
            yield f"<p>{' '.join(tag.html() for tag in residuals)}</p>"
    if not result.maps:
        yield f'<p class="tk-notes">{Tag("No map could be built.", palette.BAD).html()}</p>'
    if troubles := map_notes.troubles(result):
        yield f'<h3>Inputs with problems</h3><p class="tk-notes">{html_of(troubles)}</p>'


def _sources(result: Reconstruction) -> str:
    def row(number: int, source: Source) -> list[Any]:
        camera, lens = source.camera, ""
        if camera:
            lens = f"{camera.model}, {camera.width}×{camera.height}, focal {camera.fx:.0f} px"
        label, status = Tag(source.label, palette.series(number)), map_notes.status(source)
        return [
            _Markup(label.html()),
            _Markup(status.html()),
            _timeline(source),
            lens,
            source.detail,
        ]

    heads = "Source", "Tag", "Keyframes placed", "Camera", "Evidence"
    return _table(heads, (row(number, source) for number, source in enumerate(result.sources)))


def _timeline(source: Source) -> _Markup:
    """A bar for each keyframe, in order: green if it was placed, red if not."""
    colors = (palette.GOOD if keyframe.registered else palette.BAD for keyframe in source.keyframes)
    bars = "".join(
        f'<rect x="{x}" width="0.8" height="1" fill="{color}"/>' for x, color in enumerate(colors)
    )
    box = f'viewBox="0 0 {len(source.keyframes)} 1" preserveAspectRatio="none"'
    return _Markup(f'<svg class="timeline" {box}>{bars}</svg>' if bars else "")


def _left_out(result: Reconstruction) -> str:
    rows: list[list[Any]] = []
    for source, item in zip(result.sources, result._inputs, strict=True):
        if item.trim:
            rows.append(["", source.label, f"trimmed: only {item.trim} was used"])
        reasons = source.problems if source.keyframes else [f"{source.tag}: {source.detail}"]
        rows += [["", source.label, reason] for reason in reasons]
        rows += [[*_pictured(k), k.reason] for k in source.keyframes if not k.registered]
    rejected = Counter(pair.reason for pair in result.graph if not pair.accepted)
    rows += [
        ["", f"{count:,} of the {len(result.graph):,} pairs tried", reason]
        for reason, count in rejected.most_common()
    ]
    return _table(("", "What", "Why"), rows) if rows else "<p>Nothing.</p>"


def _views(result: Reconstruction, names: Sequence[str], residuals: Sequence[np.ndarray]) -> str:
    keyframes, rows = result.keyframes, {}
    for name, shown, own in zip(names, result.maps, residuals, strict=True):
        seen_by, sigmas = shown.scene.observed_views, map_notes.sigmas(shown)
        counts = np.bincount(seen_by, minlength=len(shown.views))
        errors_px = np.bincount(seen_by, np.hypot(*own.T), len(counts)) / np.maximum(counts, 1)
        doubted = [(doubt.kind, set(doubt.views)) for doubt in shown.doubts]
        for n, view in enumerate(shown.views):
            doubts = [Tag(kind, palette.WARNING) for kind, views in doubted if n in views]
            rows[view.source, view.frame or 0, view.name, view.id] = [
                *_pictured(keyframes[view.id]),
                name,
                f"{counts[n]:,}",
                f"{errors_px[n]:.2f}",
                f"{view.sharpness:.3f}",
                *map(map_notes.percent, sigmas[n]),
                _Markup(html_of(doubts)),
            ]
    heads = "", "View", "Map", "Points", "Error, px", "Sharpness", "Place", "Focal length", "Doubts"
    note = (
        "<p>Errors are in the source's pixels. Place and focal length are standard deviations, as"
        " shares of the path's radius and of the focal length.</p>"
    )
    return note + _table(heads, (rows[key] for key in sorted(rows)))


def _pictured(keyframe: Keyframe) -> tuple[_Markup, str]:
    url = map_page.jpeg_url(keyframe.thumbnail, _THUMBNAIL_EDGE)
    return _Markup(f'<img alt="" src="{url}">'), caption(keyframe)


def _table(heads: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    def line(kind: str, cells: Sequence[Any]) -> str:
        texts = (cell if isinstance(cell, _Markup) else html.escape(str(cell)) for cell in cells)
        return f"<tr>{''.join(f'<{kind}>{text}</{kind}>' for text in texts)}</tr>\n"

    body = "".join(line("td", row) for row in rows)
    return f"<table><thead>{line('th', heads)}</thead><tbody>{body}</tbody></table>"
