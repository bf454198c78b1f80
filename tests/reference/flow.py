"""Lucas–Kanade and Horn–Schunck in plain NumPy and SciPy, in f64."""

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.linalg import spsolve


def window_weights(window, sigma):
    y, x = np.indices((window, window)) - window // 2
    return np.exp(-(x**2 + y**2) / (2 * sigma**2))


def lucas_kanade(image0, image1, point, window, sigma, steps, order, gain_bias):
    """The flow and the residual after each step, for a window that stays inside both images."""
    y, x = np.indices((window, window)) - window // 2 + np.flip(point)[:, None, None]
    g = window_weights(window, sigma).ravel()
    g /= g.sum()

    def patch(image, dx, dy):
        return ndimage.map_coordinates(image, (y + dy, x + dx), float, order, "mirror").ravel()

    def contrast(values):
        return np.sqrt(g @ (values - g @ values) ** 2)

    def difference(flow):
        warped = patch(image1, *flow)
        if gain_bias:
            warped = (warped - g @ warped) * contrast(template) / contrast(warped) + g @ template
        return warped - template

    template = patch(image0, 0, 0)
    columns = [(patch(image0, dx, dy) - patch(image0, -dx, -dy)) / 2 for dx, dy in np.eye(2)]
    design = np.column_stack(columns + [template, np.ones_like(g)] * gain_bias)
    flows = [np.zeros(2)]
    for _ in range(steps):
        root = np.sqrt(g)
        solution = np.linalg.lstsq(design * root[:, None], -difference(flows[-1]) * root)[0]
        flows.append(flows[-1] + solution[:2])
    residuals = [np.sqrt(g @ difference(flow) ** 2) / contrast(template) for flow in flows[1:]]
    return np.array(flows[1:]), np.array(residuals)


def structure_tensor(image, window, sigma):
    """(H, W, 2, 2), over the pixels that have both central differences."""
    inner = np.pad(np.ones(np.subtract(image.shape, 2)), 1)
    gradient = np.dstack(np.gradient(image.astype(float))[::-1]) * inner[..., None]
    weights = window_weights(window, sigma)
    products = gradient[..., :, None] * gradient[..., None, :]
    sums = ndimage.correlate(products, weights[..., None, None], mode="constant")
    return sums / ndimage.correlate(inner, weights, mode="constant")[..., None, None]


def spline_with_gradient(image, x, y):
    """(Ix, Iy, I) of the cubic spline through the pixels, by finite differences."""

    def at(dx, dy):
        return ndimage.map_coordinates(image, (y + dy, x + dx), float, 3, "mirror")

    h = 1e-4
    return (at(h, 0) - at(-h, 0)) / (2 * h), (at(0, h) - at(0, -h)) / (2 * h), at(0, 0)


def motion_tensors(image0, image1, window):
    """(H, W, 3, 3) at zero flow, as means over a box that counts zeros outside the image."""
    y, x = np.indices(image0.shape)
    first, second = (np.dstack(spline_with_gradient(image, x, y)) for image in (image0, image1))
    row = np.dstack([(first + second)[..., :2] / 2, (second - first)[..., 2]])
    products = row[..., :, None] * row[..., None, :]
    return ndimage.uniform_filter(products, (window, window, 1, 1), mode="constant")


def horn_schunck(tensors, smoothness):
    """The exact minimum of Σ wᵀ J w + smoothness · (|∇u|² + |∇v|²)."""
    height, width = tensors.shape[:2]

    def second_differences(n):
        differences = sparse.eye(n - 1, n, 1) - sparse.eye(n - 1, n)
        return differences.T @ differences

    laplacian = sparse.kronsum(second_differences(width), second_differences(height))
    data = sparse.block_diag([sparse.coo_array(m) for m in tensors[..., :2, :2].reshape(-1, 2, 2)])
    system = data + smoothness * sparse.kron(laplacian, sparse.eye(2))
    return spsolve(system.tocsc(), -tensors[..., :2, 2].ravel()).reshape(height, width, 2)


def moved(matrix, points):
    projective = np.concatenate([points, np.ones_like(points[..., :1])], axis=-1) @ matrix.T
    return projective[..., :2] / projective[..., 2:]


def corner_error_px(matrix, truth, shape):
    corners = np.array([[0, 0], [1, 0], [0, 1], [1, 1.0]]) * (np.flip(shape[:2]) - 1)
    return np.linalg.norm(moved(matrix, corners) - moved(truth, corners), axis=1).max()


def affine_step(template, image, start, inverse):
    """One Gauss–Newton step of an affine warp, with derivatives by finite differences."""
    pixels = np.dstack(np.indices(template.shape)[::-1]).astype(float)

    def seen(source, matrix):
        x, y = moved(matrix, pixels).transpose(2, 0, 1)
        return ndimage.map_coordinates(source, (y, x), float, 3, "mirror").ravel()

    source, base = (template, np.eye(3)) if inverse else (image, start)
    nudges = 1e-6 * np.eye(9)[:6].reshape(6, 3, 3)
    jacobian = [(seen(source, base + d) - seen(source, base - d)) / 2e-6 for d in nudges]
    step = np.linalg.lstsq(np.transpose(jacobian), template.ravel() - seen(image, start))[0]
    change = np.append(step, np.zeros(3)).reshape(3, 3)
    return start @ np.linalg.inv(np.eye(3) - change) if inverse else start + change


def best_match(image0, image1, point, expected, side, spacing, reach, hole):
    """Where a grid around a whole `point` correlates best, and how well; all inside the images."""
    y, x = spacing * (np.indices((side, side)) - side // 2)
    patch, scores = image0[point[1] + y, point[0] + x].ravel(), {}
    for dy, dx in np.ndindex(2 * reach + 1, 2 * reach + 1):
        if max(abs(dx - reach), abs(dy - reach)) >= hole:
            at = expected[0] + dx - reach, expected[1] + dy - reach
            scores[at] = np.corrcoef(patch, image1[at[1] + y, at[0] + x].ravel())[0, 1]
    return max(scores.items(), key=lambda item: item[1])


def appearance_step(image0, image1, point, warp, side, damping):
    """One inverse compositional step of an affine warp (2×3), and the residual before it."""
    y, x = (np.indices((side, side)) - side // 2).reshape(2, -1)
    root = np.sqrt(window_weights(side, side / 3).ravel())

    def blurred(image, x, y):
        return ndimage.map_coordinates(image, (y, x), float, 3, "mirror", prefilter=False)

    def template(dx, dy):
        return blurred(image0, point[0] + x + dx, point[1] + y + dy)

    offsets, h = np.array([x, y, np.ones_like(x)]), 1e-4
    tx, ty = ((template(*d) - template(*-d)) / (2 * h) for d in h * np.eye(2))
    now = blurred(image1, *(warp @ offsets))
    design = (np.vstack([tx * offsets, ty * offsets, template(0, 0), offsets[2]]) * root).T
    hessian = design.T @ design
    hessian += damping * (hessian[0, 0] + hessian[4, 4]) * np.diag([1, 1, 0, 1, 1, 0, 0, 0])
    p = np.linalg.solve(hessian, design.T @ (now * root))
    change = np.eye(3) + np.vstack([p[:6].reshape(2, 3) / p[6], np.zeros(3)])
    c = np.cov(template(0, 0), now, aweights=root**2)
    return warp @ np.linalg.inv(change), np.sqrt(2 - 2 * c[0, 1] / np.sqrt(c[0, 0] * c[1, 1]))


def detail(image, sigma, floor):
    def blurred(values):
        return ndimage.gaussian_filter(values, sigma, mode="mirror", radius=int(np.ceil(3 * sigma)))

    rest = image - blurred(image.astype(float))
    return rest / np.sqrt(blurred(rest**2) + floor**2)


def guided_median(flow, guide, fits, doubt, stride):
    """Weighted medians of nine pixels along the rows, and then along the columns."""
    for axis in 1, 0:
        steps = np.arange(guide.shape[axis]) + stride * np.arange(-4, 5)[:, None]
        values, greys, weights = (
            np.array([field.take(at, axis, mode="clip") for at in steps])
            for field in (flow, guide, fits)
        )
        weights = np.stack([weights / (1 + (doubt * (greys - guide)) ** 2)] * 2, axis=-1)
        flow = np.quantile(values, 0.5, axis=0, weights=weights, method="inverted_cdf")
    return flow


def census_costs(image0, image1, tie, moves):
    """For every second pixel, the bits in which its patch differs from that at its move's end."""

    def patches(image):
        around = np.lib.stride_tricks.sliding_window_view(np.pad(image, 2, "edge"), (5, 5))
        bits = np.pad(around > image[..., None, None] + tie, [(4, 4)] * 2 + [(0, 0)] * 2, "edge")
        return np.lib.stride_tricks.sliding_window_view(bits, (9, 9), (0, 1))[..., ::2, ::2]

    y, x = 2 * np.indices(moves.shape[:2]) + moves.transpose(2, 0, 1)[::-1]
    ends = patches(image1)[y.clip(0, len(image1) - 1), x.clip(0, image1.shape[1] - 1)]
    return (patches(image0)[::2, ::2] != ends).sum(axis=(2, 3, 4, 5))


def spread_matches(matches, greys, fade, edge_fade, ridge):
    """Each seed's weighted affine fit. A weight travels along the match's row, then down."""
    across, down = (
        np.cumsum(fade + edge_fade * abs(np.diff(greys, axis=k, prepend=0)), axis=k) for k in (1, 0)
    )
    y, x = np.indices(greys.shape).reshape(2, -1)
    moves, flow = matches[y, x, :2], np.zeros((*greys.shape, 2))
    for j, i in zip(y, x, strict=True):
        distances = abs(across[y, x] - across[y, i]) + abs(down[y, i] - down[j, i])
        weights = matches[y, x, 2] * np.exp(-distances)
        design = np.column_stack([np.ones_like(x), x - i, y - j])
        normal = design.T * weights @ design
        normal += np.diag([0, 1, 1]) * (ridge * normal[0, 0] + 1e-4 * normal[1:, 1:].trace())
        flow[j, i] = np.linalg.solve(normal, design.T * weights @ moves)[0]
    return flow


def doubts(image0, image1, flow, back, window, least_miss, blank):
    """Each pixel's doubt and its own miss, for flow that takes all pixels into the image."""
    y, x = np.indices(image0.shape)
    ends = y + flow[..., 1], x + flow[..., 0]
    a, b = (
        ndimage.map_coordinates(image, at, float, 3, "mirror", prefilter=False)
        for image, at in ((image0, (y, x)), (image1, ends))
    )
    miss = np.linalg.norm(flow + back[tuple(np.rint(ends).astype(int))], axis=2)

    def mean(values):
        total, count = (
            ndimage.uniform_filter(v, window, mode="constant") for v in (values, np.ones_like(a))
        )
        return total / count

    variance = mean(a * a + b * b) - mean(a) ** 2 - mean(b) ** 2
    mismatch = (mean((a - b) ** 2) + blank) / (variance + blank)
    return mismatch * (mean(miss.clip(0, 3)) + least_miss), miss
