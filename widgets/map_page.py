"""The viewer as HTML that needs no kernel and no network. map_page.js draws it."""

import base64
import io
import json
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from typecv_tk.widgets import keyframe_pictures, map_drawing, map_notes
from typecv_tk.widgets.map_edits import Edited
from typecv_tk.widgets.parts import html_of

FIRST_SETTINGS = {
    "map": 0,
    "form": "sparse",
    "color": "input",
    "max_error_px": map_drawing.MAX_ERROR_PX,
    "min_track_length": 2,
}
# The long side of the frames: the more there are, the smaller, so that the page stays light.
_FRAME_EDGE, _MIN_FRAME_EDGE, _MANY_FRAMES = 800, 320, 100
_DOCUMENT = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>{title}</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>{style}</style>
{body}
</html>
"""
_VIEWER = """<div class="tk-page">
<p id="untrusted">This is a still picture, since scripts or WebGL are off here. To turn the map in
JupyterLab, press <b>Trust HTML</b> above; or open the file in a browser.</p>
<nav><span id="maps"></span><span id="forms"></span></nav>
<p id="verdict" class="tk-notes tk-verdict">{verdict}</p>
<div class="tk-stage">
  <canvas></canvas><img class="tk-fallback" alt="The map" src="{still}"><div id="pointer"></div>
  <p id="figures"></p>
  <figure hidden><figcaption></figcaption><img alt="The camera's frame"></figure>
</div>
<p id="settings">
  <label>Colour cameras by <select>{colorings}</select></label>
  <label>Error at most, px
    <input id="maxError" type="range" max="{max_error_px}" step="0.05"><output></output></label>
  <label>Seen by at least
    <input id="minTrack" type="range" min="2" max="20"><output></output></label>
</p>
<p id="legend">{legend}</p>
<p id="residuals">{residuals}</p>
<p id="troubles" class="tk-notes">{troubles}</p>
<script>/* three.js
{licence}*/
{three}</script>
<script type="application/json" id="data">{data}</script>
</div>
<script>{script}</script>
"""


def document(title: str, body: str, *styles: str) -> str:
    """A whole page, with these style sheets beside the viewer's."""
    style = _sources("map_stage.css", "map_page.css", *styles)
    return _DOCUMENT.format(title=title, style=style, body=body)


def viewer(edited: Edited, settings: Mapping[str, Any] = FIRST_SETTINGS) -> str:
    """It opens with these `settings` of the viewer."""
    result, number = edited.result, settings["map"]
    names = map_notes.map_names(result)
    drawings = list(map(map_drawing.draw_map, result.maps))
    data: dict[str, Any] = {
        "maps": [{"name": names[n], **_map(edited, n, own)} for n, own in enumerate(drawings)],
        "settings": settings,
        "layers": {name: layer._asdict() for name, layer in map_drawing.LAYERS.items()},
        "shades": map_drawing.SHADES,
        "picture": map_drawing.PICTURE,
        "fov": map_drawing.FOV_DEG,
        "near": map_drawing.NEAR,
    }
    pythreejs = files("pythreejs")
    licences = (pythreejs / "labextension/static/third-party-licenses.json").read_bytes()
    [licence] = (
        p["extractedText"] for p in json.loads(licences)["packages"] if p["name"] == "three"
    )
    first, drawing = result.maps[number], drawings[number]
    kept = drawing.kept(settings["max_error_px"], settings["min_track_length"])
    still = map_drawing.paint(drawing, kept, map_notes.view_colors(first, settings["color"]))
    return _VIEWER.format(
        verdict=data["maps"][number]["verdict"],
        residuals=data["maps"][number]["residuals"],
        legend=html_of(map_notes.legend(result, number, settings["color"])),
        troubles=html_of(map_notes.troubles(result)),
        still=jpeg_url(still, map_drawing.WIDTH),
        colorings="".join(f"<option>{name}</option>" for name in map_notes.COLORINGS),
        script=_sources("map_pointer.js", "map_page.js"),
        three=(pythreejs / "static/three.js").read_text(encoding="utf-8"),
        licence=licence,
        max_error_px=map_drawing.MAX_ERROR_PX,
        data=json.dumps(data, default=_base64).replace("<", "\\u003c"),  # no name ends the script
    )


def jpeg_url(pixels: np.ndarray, edge: int) -> str:
    picture = Image.fromarray(pixels)
    picture.thumbnail((edge, edge))
    picture.save(encoded := io.BytesIO(), "JPEG")
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"


def _map(edited: Edited, number: int, drawing: map_drawing.MapDrawing) -> dict[str, Any]:
    result, dense, unit = edited.result, edited.dense.get(number), edited.unit(number)
    shown, keyframes = result.maps[number], result.keyframes
    edge = np.clip(
        _FRAME_EDGE * (_MANY_FRAMES / len(keyframes)) ** 0.5, _MIN_FRAME_EDGE, _FRAME_EDGE
    )
    shapes, counts = drawing.shapes(), {}
    if dense:
        shapes |= {form: dense.layer(form, drawing) for form in map_drawing.FORMS[1:]}
        counts = {form: dense.count(form) for form in map_drawing.FORMS[1:]}

    def frame(index: int, note: str) -> dict[str, Any]:
        view = shown.views[index]
        picture, name = (
            keyframe_pictures.enlarged(view),
            keyframe_pictures.caption(keyframes[view.id]),
        )
        kinds = {"picture": (picture, note)}
        kinds |= {"depth": dense.depth_picture(index, picture, unit)} if dense else {}
        return {
            kind: {"caption": f"{name}: {words}", "url": jpeg_url(pixels, int(edge))}
            for kind, (pixels, words) in kinds.items()
        }

    forms = [form for form in map_drawing.FORMS if form in shapes]
    return {
        "shapes": shapes,
        "counts": counts,
        "sizes": {form: map_drawing.point_size(len(shapes[form]["position"])) for form in forms},
        "marks": drawing.marks(map_notes.landmarks(shown)),
        "residuals": html_of(map_notes.residuals(shown)),
        "frusta": drawing.frusta,
        "eye": drawing.eye.tolist(),
        "target": drawing.target.tolist(),
        "verdict": html_of(map_notes.verdict(shown) + map_notes.placement(shown)),
        "figures": html_of(map_notes.figures(shown) + map_notes.grid(drawing.grid_step, unit)),
        "colorings": {
            name: {
                "colors": drawing.camera_colors(map_notes.view_colors(shown, name)),
                "legend": html_of(map_notes.legend(result, number, name)),
            }
            for name in map_notes.COLORINGS
        },
        "frames": [frame(*numbered) for numbered in enumerate(map_notes.view_notes(shown))],
    }


def _sources(*names: str) -> str:
    return "".join(Path(__file__).with_name(name).read_text(encoding="utf-8") for name in names)


def _base64(array: np.ndarray) -> str:
    return base64.b64encode(array.tobytes()).decode()
