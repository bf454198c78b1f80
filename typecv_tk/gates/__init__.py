"""Checks of a reconstruction for a notebook's own tests: `assert tk.gates.connection(result)`."""

from typecv_tk.gates.grouping import Connection, Distractor, connection, distractor
from typecv_tk.gates.order import Shuffle, shuffle
from typecv_tk.gates.retrieval import Recall, recall
from typecv_tk.gates.trust import Quality, quality

__all__ = [
    "Connection",
    "Distractor",
    "Quality",
    "Recall",
    "Shuffle",
    "connection",
    "distractor",
    "quality",
    "recall",
    "shuffle",
]
