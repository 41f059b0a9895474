"""Adam as in the paper, and Muon, which trains small networks in far fewer steps."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from scenewright.networks.parameter_groups import collect_parameter_groups
from scenewright.training.distributed import gather_full_tensor, shard_like
from scenewright.training.recipe import OptimizerConfig

# Coefficients of the quintic Newton-Schulz iteration (Jordan et al., 2024).
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
ITERATION_COUNT = 4
MOMENTUM = 0.9
MIN_MATRIX_SIDE = 32


def orthogonalize(matrix: Tensor) -> Tensor:
    """Approximately preserve the singular vectors, and move the singular values towards 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalize(matrix.T).T
    a, b, c = NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-30)
    gram = matrix @ matrix.T
    # This bounds the largest singular value more tightly than the Frobenius norm does, which saves an iteration.
    bound = gram.float().norm() + 1e-30
    matrix, gram = matrix / bound.sqrt(), gram / bound
    for iteration in range(ITERATION_COUNT):
        gram = matrix @ matrix.T if iteration else gram
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix


class Muon(torch.optim.Optimizer):
    """`torch.optim.Muon` iterates in bfloat16, which is ten times slower on most CPUs, and rejects convolutions."""

    def __init__(self, params: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                state = self.state[weight]
                if not state:
                    state["momentum"] = torch.zeros_like(weight)
                momentum = state["momentum"].lerp_(weight.grad, 1 - MOMENTUM)
                # Under FSDP, each rank orthogonalizes the whole matrix, and keeps its own rows.
                update = orthogonalize(gather_full_tensor(weight.grad.lerp(momentum, MOMENTUM)).flatten(1))
                # Scaled to the size of an Adam step, so that one learning rate serves both (Liu et al., 2025).
                lr = group["lr"] * 0.2 * max(update.shape) ** 0.5
                update = shard_like(update.reshape(weight.shape), weight)
                weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update, alpha=lr)


def build_optimizers(network: nn.Module, config: OptimizerConfig) -> list[torch.optim.Optimizer]:
    """Return AdamW and, if `config.muon`, Muon for the matrices that no module puts in its `ParameterGroups`."""
    declared_embeddings, declared_tables = map(set, collect_parameter_groups(network))
    embeddings, matrices, others = [], [], []
    for weight in (weight for weight in network.parameters() if weight.requires_grad):
        is_matrix = weight.ndim > 1 and min(len(weight), weight.shape[1:].numel()) >= MIN_MATRIX_SIDE
        if weight in declared_embeddings:
            embeddings.append(weight)
        elif config.muon and is_matrix and weight not in declared_tables:
            matrices.append(weight)
        else:
            others.append(weight)
    lr, decay = config.learning_rate, config.weight_decay
    embedding_lr = lr * config.embedding_lr_multiplier
    groups: list[dict[str, Any]] = [{"params": others}, {"params": embeddings, "lr": embedding_lr}]
    adam = torch.optim.AdamW(groups, lr, config.betas, weight_decay=decay, fused=True)
    return [adam, Muon(matrices, lr, decay)] if matrices else [adam]
