"""What an exported picture and its mask are called: names that every trainer reads."""

import re
import unicodedata
from pathlib import Path

MAX_STEM_LENGTH = 100


def plain_stem(file: Path, content: str) -> str:
    """The file's stem in ASCII letters, digits and `_.-`, or its id if that leaves nothing."""
    letters = unicodedata.normalize("NFKD", file.stem)
    unaccented = "".join(letter for letter in letters if not unicodedata.combining(letter))
    words = re.findall(r"[A-Za-z0-9_.-]+", unaccented)
    return "_".join(words).lstrip(".-")[:MAX_STEM_LENGTH] or content[:8]


def image_name(stem: str, frame_index: int | None, face: str = "") -> str:
    number = "" if frame_index is None else f"{frame_index:06d}"
    return f"{'_'.join(filter(None, (stem, number, face)))}.jpg"


def mask_name(image: str) -> str:
    """As COLMAP names it."""
    return f"{image}.png"
