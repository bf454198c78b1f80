"""Polynomials as vectors of coefficients, lowest power first."""

import taichi as ti

from typecv_tk.kernels.types import Template, f64

# Roots are sought up to this size, and larger ones as roots of the reversed polynomial, so that
# every bracket is short. Symmetric scenes put roots at 1, so the seam lies elsewhere.
SEAM = 1.375


@ti.func
def multiply(first, second):
    a, b = first, second
    product = ti.Vector.zero(f64, ti.static(first.n + second.n - 1))
    for i in range(ti.static(first.n)):
        for j in range(ti.static(second.n)):
            product[i + j] += a[i] * b[j]
    return product


@ti.func
def evaluate(coefficients, x):
    value = f64(0.0)
    for i in ti.static(range(coefficients.n)):
        value = value * x + coefficients[coefficients.n - 1 - i]
    return value


@ti.func
def real_roots(coefficients):
    """The simple real roots, and how many there are."""
    degree = ti.static(coefficients.n - 1)
    roots = ti.Vector.zero(f64, degree)
    count = 0
    reverse = ti.Vector([coefficients[degree - i] for i in ti.static(range(degree + 1))])
    for outer in range(2):
        limit = 1 / f64(SEAM) if outer else f64(SEAM)
        found, found_count = _roots_within(reverse if outer else coefficients, limit)
        for i in range(found_count):
            if count < degree and (outer == 0 or ti.abs(found[i]) > 1e-12):
                roots[count] = 1 / found[i] if outer else found[i]
                count += 1
    return roots, count


@ti.func
def _roots_within(coefficients, limit):
    """Climb from the highest derivative down: the roots of each bracket those of the next."""
    degree = ti.static(coefficients.n - 1)
    original = coefficients
    roots = ti.Vector.zero(f64, degree)
    count = 0
    derivative = ti.Vector.zero(f64, degree + 1)
    for order in range(1, degree + 1):
        skipped, binomial = degree - order, f64(1.0)
        for i in range(order + 1):
            derivative[i] = original[i + skipped] * binomial
            binomial = binomial * (i + skipped + 1) / (i + 1)
        low = -limit
        at_low, _ = _value_and_slope(derivative, order, low)
        brackets, count = count, 0
        for i in range(brackets + 1):
            high = limit
            if i < brackets:
                high = roots[i]
            at_high, _ = _value_and_slope(derivative, order, high)
            if (at_low < 0) != (at_high < 0):
                roots[count] = _root_between(derivative, order, low, high, at_low < 0)
                count += 1
            low, at_low = high, at_high
    return roots, count


@ti.func
def _value_and_slope(coefficients: Template, degree, x):
    value, slope = coefficients[degree], f64(0.0)
    for i in range(degree):
        slope = slope * x + value
        value = value * x + coefficients[degree - 1 - i]
    return value, slope


@ti.func
def _root_between(coefficients: Template, degree, start, stop, rising):
    """Newton's method, with a bisection wherever it would leave the bracket."""
    low, high = start, stop
    x = (low + high) / 2
    for _ in range(50):
        value, slope = _value_and_slope(coefficients, degree, x)
        if (value < 0) == rising:
            low = x
        else:
            high = x
        previous, x = x, (low + high) / 2
        if ti.abs(value) < ti.abs(slope) * (high - low):
            newton = previous - value / slope
            if low <= newton <= high:
                x = newton
        if ti.abs(x - previous) < 1e-9:
            break
    return x
