"""Robust estimation. A model is a module that `ransac` and `least_squares` take as a template.

It gives:
    SAMPLE_SIZE, DOF
    solve(sample, context)               its minimal solutions, one flattened 3×4 a row; their count
    squared_error(model, row, context)   in px², computed in f32
    linearize(model, data, i)            row i's residual and Jacobian, and whether it can count
    retract(model, step, data)           the model moved by a step of DOF numbers

A row is one correspondence in six numbers. A context is six numbers that hold for all the rows of
a problem: the focal lengths (fx0, fy0, fx1, fy1) that turn errors into pixels, then two of the
model's own. `data` is (rows, context).
"""
