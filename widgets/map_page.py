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

from typecv_tk.sfm.reconstruction import Reconstruction
from typecv_tk.widgets import keyframe_pictures, map_drawing, map_notes
from typecv_tk.widgets.parts import html_of

FIRST_SETTINGS = {
    "map": 0,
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
<nav></nav>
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


def viewer(result: Reconstruction, settings: Mapping[str, Any] = FIRST_SETTINGS) -> str:
    """It opens with these `settings` of the viewer."""
    number, names = settings["map"], map_notes.map_names(result)
    drawings = list(map(map_drawing.draw_map, result.maps))
    data = {
        "maps": [{"name": names[n], **_map(result, n, own)} for n, own in enumerate(drawings)],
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
        verdict=html_of(map_notes.verdict(first)),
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


def _map(result: Reconstruction, number: int, drawing: map_drawing.MapDrawing) -> dict[str, Any]:
    shown, keyframes = result.maps[number], result.keyframes
    edge = np.clip(
        _FRAME_EDGE * (_MANY_FRAMES / len(keyframes)) ** 0.5, _MIN_FRAME_EDGE, _FRAME_EDGE
    )
    return {
        "shapes": drawing.shapes(),
        "frusta": drawing.frusta,
        "eye": drawing.eye.tolist(),
        "target": drawing.target.tolist(),
        "size": drawing.point_size,
        "verdict": html_of(map_notes.verdict(shown)),
        "figures": html_of(map_notes.figures(shown)),
        "colorings": {
            name: {
                "colors": drawing.camera_colors(map_notes.view_colors(shown, name)),
                "legend": html_of(map_notes.legend(result, number, name)),
            }
            for name in map_notes.COLORINGS
        },
        "frames": [
            {
                "caption": f"{keyframe_pictures.caption(keyframes[view.id])}: {note}",
                "url": jpeg_url(keyframe_pictures.enlarged(view), int(edge)),
            }
            for view, note in zip(shown.views, map_notes.view_notes(shown), strict=True)
        ],
    }


def _sources(*names: str) -> str:
    return "".join(Path(__file__).with_name(name).read_text(encoding="utf-8") for name in names)


def _base64(array: np.ndarray) -> str:
    return base64.b64encode(array.tobytes()).decode()
