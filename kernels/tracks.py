"""Joins matches into tracks, in the order given, so that no track holds two features of a view.

A track is a linked list in order of feature, and so of view; its head names it. In each round
every open match claims its two tracks, and the earliest claim on both goes ahead. The outcome is
that of taking the matches one by one.
"""

import taichi as ti

from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.schedule import light_tasks
from typecv_tk.kernels.types import Array, Template, i32, vec2i

NONE = -1
UNCLAIMED = 2**31 - 1


@kernel
def join_round(
    matches: Array[vec2i],
    begin: i32,
    count: i32,
    fresh: i32,
    feature_views: Array[i32],
    heads: Array[i32],
    following: Array[i32],
    claims: Array[i32],
    refusals: Array[i32],
    wanted: Array[vec2i],
    any_open: Array[i32],
):
    """One round over `count` matches from `begin`; `fresh` opens them all."""
    any_open[0] = 0
    light_tasks()
    for k in range(count):
        if fresh or wanted[k].x != NONE:
            a, b = heads[matches[begin + k].x], heads[matches[begin + k].y]
            if a == b or refusals[a] == b or refusals[b] == a:
                wanted[k] = vec2i(NONE)
            else:
                wanted[k] = vec2i(a, b)
                ti.atomic_min(claims[a], k)
                ti.atomic_min(claims[b], k)
    light_tasks()
    for k in range(count):
        a, b = wanted[k]
        if a != NONE:
            if claims[a] != k or claims[b] != k:
                any_open[0] = 1
            elif _share_a_view(feature_views, following, a, b):
                refusals[a], refusals[b] = b, a
            else:
                _merge(heads, following, a, b)
    light_tasks()
    for k in range(count):
        a, b = wanted[k]
        if a != NONE:
            claims[a], claims[b] = UNCLAIMED, UNCLAIMED
            if refusals[a] == b:
                wanted[k] = vec2i(NONE)


@ti.func
def _share_a_view(feature_views: Template, following: Template, head_a, head_b):
    a, b, shared = head_a, head_b, False
    while a != NONE and b != NONE and not shared:
        shared = feature_views[a] == feature_views[b]
        if a < b:
            a = following[a]
        else:
            b = following[b]
    return shared


@ti.func
def _merge(heads: Template, following: Template, head_a, head_b):
    head = ti.min(head_a, head_b)
    last, other = head, ti.max(head_a, head_b)
    while other != NONE:
        after = following[last]
        if after != NONE and after < other:
            last = after
        else:
            moving, other = other, following[other]
            following[last], following[moving], heads[moving] = moving, after, head
            last = moving
