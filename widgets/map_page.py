"""A reconstruction as one HTML page that needs nothing else. map_page.js draws it."""

import base64
import io
import json
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from typecv_tk.sfm.reconstruction import Reconstruction
from typecv_tk.sfm.results.maps import Map
from typecv_tk.widgets import map_drawing
from typecv_tk.widgets.keyframe_pictures import caption
from typecv_tk.widgets.parts import Tag

_THUMBNAIL_SIZE = (320, 320)
_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>Map</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>{style}</style>
<canvas></canvas>
<header><nav></nav><p id="figures"></p></header>
<footer>
  <label>Error at most, px
    <input id="maxError" type="range" max="{max_error_px}" step="0.05"><output></output></label>
  <label>Seen by at least
    <input id="minTrack" type="range" min="2" max="20"><output></output></label>
  <p id="legend"></p>
</footer>
<figure hidden><figcaption></figcaption><img alt="The camera's frame"></figure>
<script>/* three.js
{licence}*/
{three}</script>
<script type="application/json" id="data">{data}</script>
<script>{script}</script>
</html>
"""


def page(
    result: Reconstruction,
    names: Sequence[str],
    legends: Sequence[Sequence[Tag]],
    settings: Mapping[str, Any],
) -> str:
    """The page opens with these `settings` of the viewer."""
    data = {
        "maps": [
            {"name": name, "legend": "".join(tag.html() for tag in legend), **_map(result, shown)}
            for shown, name, legend in zip(result.maps, names, legends, strict=True)
        ],
        "settings": settings,
        "fov": map_drawing.FOV_DEG,
        "aspect": map_drawing.WIDTH / map_drawing.HEIGHT,
        "vertexShader": map_drawing.POINT_VERTEX_SHADER,
        "fragmentShader": map_drawing.POINT_FRAGMENT_SHADER,
    }
    pythreejs = files("pythreejs")
    licences = (pythreejs / "labextension/static/third-party-licenses.json").read_bytes()
    [licence] = (
        p["extractedText"] for p in json.loads(licences)["packages"] if p["name"] == "three"
    )
    return _PAGE.format(
        style=Path(__file__).with_suffix(".css").read_text(encoding="utf-8"),
        script=Path(__file__).with_suffix(".js").read_text(encoding="utf-8"),
        three=(pythreejs / "static/three.js").read_text(encoding="utf-8"),
        licence=licence,
        max_error_px=map_drawing.MAX_ERROR_PX,
        data=json.dumps(data).replace("<", "\\u003c"),  # no name can end the script
    )


def _map(result: Reconstruction, shown: Map) -> dict[str, Any]:
    drawing, keyframes = map_drawing.draw_map(shown), result.keyframes
    seen = [keyframes[view.id] for view in shown.views]
    return {
        **{name: _base64(array.tobytes()) for name, array in vars(drawing).items()},
        "eye": drawing.eye.tolist(),
        "target": drawing.target.tolist(),
        "size": drawing.point_size,
        "error": shown.mean_error_px,
        "frames": [{"caption": caption(k), "jpeg": _jpeg(k.thumbnail)} for k in seen],
    }


def _jpeg(pixels: np.ndarray) -> str:
    picture = Image.fromarray(pixels)
    picture.thumbnail(_THUMBNAIL_SIZE)
    picture.save(encoded := io.BytesIO(), "JPEG")
    return _base64(encoded.getvalue())


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
