"""Shows a view so that its still picture takes its place once the kernel is gone.

A saved output holds both the widget and a PNG, but JupyterLab always chooses the widget, and
reports "model not found". So a second output follows, whose style hides a widget that did not come
to life and shows the picture. Other front ends see nothing in it, and use the PNG.
"""

import base64
import html
import io
import uuid
from pathlib import Path
from typing import Any

from IPython.display import display
from PIL import Image

_STYLE = Path(__file__).with_suffix(".css").read_text(encoding="utf-8")


class Outputs:
    """The two outputs of one showing of a view."""

    def __init__(self) -> None:
        self._id, self._is_shown = f"tk-{uuid.uuid4().hex}", False

    def show(self, bundle: dict[str, Any]) -> None:
        """Display a view's MIME bundle; from the second call on, in place of the first."""
        for number, data in enumerate([bundle, {"text/html": self._stand_in(bundle)}]):
            display(data, raw=True, display_id=f"{self._id}-{number}", update=self._is_shown)
        self._is_shown = True

    def _stand_in(self, bundle: dict[str, Any]) -> str:
        style = _STYLE
        if png := bundle.get("image/png"):
            picture = Image.open(io.BytesIO(base64.b64decode(png)))
            picture.save(jpeg := io.BytesIO(), "JPEG", quality=88, subsampling=0)
            url = f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
            style += (
                f".{self._id}::before {{ width: min(100%, {picture.width}px);"
                f" aspect-ratio: {picture.width} / {picture.height};"
                f" background-image: url({url}); }}"
            )
        label = html.escape(bundle["text/plain"])
        return f'<style>{style}</style><div class="tk-still {self._id}" title="{label}"></div>'
