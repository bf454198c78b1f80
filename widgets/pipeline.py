"""What the lab takes from inside the pipeline, since it lists inputs before there is a result."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

from typecv_tk.sfm.ingest.inputs import PHOTO_SUFFIXES, VIDEO_SUFFIXES, Input, find_inputs
from typecv_tk.sfm.options import Options, for_input
from typecv_tk.sfm.reconstruction import Reconstruction, reconstruct_inputs

__all__ = ["SUFFIXES", "Input", "completed", "find_inputs", "for_input", "reconstruct"]

SUFFIXES = PHOTO_SUFFIXES | VIDEO_SUFFIXES


def completed(settings: Mapping[str, Any], inputs: Sequence[Input]) -> dict[str, Any]:
    """Keywords of `tk.reconstruct`, checked, with every default. Those by input are keyed by id."""
    options = Options().changed(settings, inputs)
    return {field.name: getattr(options, field.name) for field in fields(options)}


def reconstruct(
    inputs: Sequence[Input], *, progress: Any, on_growth: Any, **settings: Any
) -> Reconstruction:
    """`tk.reconstruct`, with one source for each of these inputs."""
    return reconstruct_inputs(inputs, Options().changed(settings, inputs), progress, on_growth)
