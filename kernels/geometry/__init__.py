"""Robust estimation. A model is a module that `ransac` and `least_squares` take as a template.

It gives:
    SAMPLE_SIZE, DOF
    solve(sample, context)               its minimal solutions, one flattened 3×4 a row; their count
    squared_error(model, row, context)   in px², computed in f32
    linearize(model, data, i)            row i's residual and Jacobian, and whether it can count
    retract(model, step, data)           the model moved by a step of DOF numbers

A row is one correspondence in six numbers. A ray in it is as long as there are pixels to a radian
at its pixel, so that errors come out in pixels under any lens. A context is four numbers that hold
for all the rows of a problem: whether they are points of an image plane rather than rays, the least
and greatest factor by which a focal length may be off, and whether the two views' may differ.
`data` is (rows, context).
"""
