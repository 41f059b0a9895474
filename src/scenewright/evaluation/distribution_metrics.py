"""Distances between two sets of [N, D] features."""

import numpy as np

from scenewright.scene.layers import Array

KERNEL_BLOCK_SIZE = 1000  # images per estimate of the kernel distance, as in Binkowski et al. (2018)


def compute_frechet_distance(a: Array, b: Array) -> float:
    """Return the distance between Gaussians fitted to each set (Heusel et al., 2017).

    With covariances R'R and S'S, the trace of the square root of their product is the nuclear norm of RS'. That is
    exact for any sample count, whereas a matrix square root is unstable for few samples.
    """
    a, b = a.astype(np.float64), b.astype(np.float64)
    r, s = (np.asarray(np.linalg.qr((x - x.mean(0)) / np.sqrt(len(x) - 1), mode="r")) for x in (a, b))
    trace_term = np.square(r).sum() + np.square(s).sum() - 2 * np.linalg.norm(r @ s.T, "nuc")
    return max(0.0, float(np.square(a.mean(0) - b.mean(0)).sum() + trace_term))


def compute_kernel_distance(a: Array, b: Array) -> float:
    """Return the unbiased squared MMD under the cubic kernel, averaged over blocks. It can be slightly negative."""
    blocks = -(-min(len(a), len(b)) // KERNEL_BLOCK_SIZE)
    pairs = zip(np.array_split(a.astype(np.float64), blocks), np.array_split(b.astype(np.float64), blocks), strict=True)
    return float(np.mean([_estimate_mmd(x, y) for x, y in pairs]))


def _compute_kernel(x: Array, y: Array) -> Array:
    return (x @ y.T / x.shape[1] + 1) ** 3


def _estimate_mmd(x: Array, y: Array) -> float:
    kernels = _compute_kernel(x, x), _compute_kernel(y, y)
    within = sum((kernel.sum() - kernel.trace()) / (len(kernel) * (len(kernel) - 1)) for kernel in kernels)
    return within - 2 * _compute_kernel(x, y).mean()
