"""Refines a neural field's code for one image. The encoder alone can miss a small shape's color by 10% of the range."""

import torch
from torch import Tensor

from scenewright.autoencoder.neural_field import NeuralFieldAutoencoder, compute_edge_strength, sample_pixels

PIXEL_COUNT = 512
# One per step. Soft edges widen the basin of convergence; sharp edges keep the two colors from overshooting.
LOGIT_GAINS = (0.25, 0.5, 1, 2, 2, 2)
FINITE_DIFFERENCE_STEP = 2e-3  # the Jacobian costs one batch
DAMPING = 1e-4
HUBER_DELTA = 0.01  # larger residuals are penalized linearly


def optimize_code(network: NeuralFieldAutoencoder, image: Tensor, texts: Tensor) -> Tensor:
    """Return the [1, code] that best reconstructs a [1, 3, size, size] image with one of [N, text_width] `texts`."""
    codes, edges = network.encode_codes(image).expand(len(texts), -1), compute_edge_strength(image)
    points, colors = sample_pixels(image, 1 + edges / (edges.mean() + 1e-6), PIXEL_COUNT, 0.5)

    def compute_residuals(x: Tensor, text: Tensor, gain: float = 1) -> Tensor:
        """[B, code + 1], where the last value is the angle, to [B, PIXEL_COUNT * 3]."""
        return (network.predict_colors(x[:, :-1], x[:, -1:], text, points, gain)[:, 0] - colors).flatten(1)

    candidates = torch.cat([codes, network.search_angles(codes, texts, image)[:, None]], 1)
    best = int(compute_residuals(candidates, texts).abs().sum(1).argmin())
    iterates, text, identity = [candidates[best]], texts[best, None], torch.eye(codes.shape[1] + 1, device=codes.device)
    for gain in LOGIT_GAINS:  # iteratively reweighted Gauss-Newton
        x = iterates[-1]
        residuals = compute_residuals(torch.cat([x[None], x + FINITE_DIFFERENCE_STEP * identity]), text, gain)
        residual, jacobian = residuals[0], (residuals[1:] - residuals[0]) / FINITE_DIFFERENCE_STEP
        weighted = jacobian / residual.abs().clamp(min=HUBER_DELTA) / len(residual)
        iterates.append(x - torch.linalg.solve(weighted @ jacobian.T + DAMPING * identity, weighted @ residual))
    losses = compute_residuals(torch.stack(iterates), text, LOGIT_GAINS[-1]).abs().sum(1)
    return iterates[int(losses.argmin())][None, :-1]
