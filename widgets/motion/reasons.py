"""Why `track` lost a point, and what to try, in a sentence."""

from typing import Any

from typecv_tk.flow import sparse
from typecv_tk.flow.sparse import Tracks, TrackStatus
from typecv_tk.widgets.motion.controls import STATUS_TAGS
from typecv_tk.widgets.parts import Tag

_REASONS = {
    TrackStatus.FLAT_OR_EDGE: "the window has too little texture in one direction or both to fix"
    " the motion. Move to a corner, or widen the window.",
    TrackStatus.LEFT_IMAGE: "the window has gone out of the second image. Choose a point further"
    " from the border.",
    TrackStatus.RESIDUAL: "where the window came to rest, here or on the coarser levels, it differs"
    " from the template by over {max_residual:.0%} of its contrast. If the motion is long, add"
    " levels; otherwise the point is hidden or has changed.",
    TrackStatus.INCONSISTENT: "tracked back, it misses its start by {missed_px:.2f} px, where"
    " {max_backward_px} px is allowed. Add levels, or choose a window that holds one motion.",
    TrackStatus.NOT_CONVERGED: "it was still moving when the iterations ran out. Add levels, or"
    " blur the images.",
    TrackStatus.AMBIGUOUS: "another place fits as well, as in a repeating pattern. Widen the window"
    " until it holds something unique.",
}


def why_lost(tracks: Tracks, keywords: dict[str, Any]) -> list[Tag]:
    """For the first point; nothing if it is `ok`."""
    if tracks.ok[0]:
        return []
    status = TrackStatus(tracks.status[0])
    limits = {"max_residual": sparse.MAX_RESIDUAL, "max_backward_px": sparse.MAX_BACKWARD_PX}
    reason = _REASONS[status].format(missed_px=tracks.backward_px[0], **limits | keywords)
    return [Tag(f"Lost: {reason}", STATUS_TAGS[status].color)]
