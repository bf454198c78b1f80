"""Multi-view stereo, the fusion of its depth maps, and the volume that a mesh is cut from.

A *cell* is 2×2 pixels, and has a *plane* n: the pixel whose ray is r = (x/z, y/z, 1) has the
inverse depth n·r. Zero means that nothing is known. Pictures and grids of cells lie one after
another in flat arrays, each with a *layout*: its start, width and height. A *lens* is
(fx, fy, cx, cy).
"""
