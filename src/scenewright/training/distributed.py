"""The processes of a run: a single one, or several started by torchrun or `accelerate launch`."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from datetime import timedelta

import torch
from accelerate import Accelerator, InitProcessGroupKwargs
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from scenewright.networks.transformer import TransformerBlock

# The other ranks wait in a collective while one indexes the dataset, compiles or saves. torch's default is 10 minutes
# on GPUs. A rank that dies does not cause such a wait: the launcher then stops the others.
PROCESS_GROUP_TIMEOUT = timedelta(hours=24)


def create_accelerator() -> Accelerator:
    """Use bfloat16 where the hardware supports it. Elsewhere it is ten times slower than float32."""
    if torch.cuda.is_available():
        has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        has_bfloat16 = torch.cpu._is_avx512_bf16_supported()
    return Accelerator(
        mixed_precision="bf16" if has_bfloat16 else "no",
        cpu=not torch.accelerator.is_available(),
        kwargs_handlers=[InitProcessGroupKwargs(timeout=PROCESS_GROUP_TIMEOUT)],
    )


class _LossModule(nn.Module):
    """DDP and FSDP hook into one module's `forward`, whereas a task calls several methods of its networks."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward[T](self, compute_loss: Callable[[], T]) -> T:
        """The batch is bound in `compute_loss`, since FSDP would move tensor arguments to the device."""
        return compute_loss()


class DistributedContext:
    """A typed view of the parts of accelerate that training uses."""

    def __init__(self) -> None:
        accelerator = create_accelerator()
        self.device: torch.device = accelerator.device
        self.rank: int = accelerator.process_index
        self.world_size: int = accelerator.num_processes
        self.is_main_process: bool = accelerator.is_main_process
        self.autocast: Callable[[], AbstractContextManager[None]] = accelerator.autocast
        self.barrier: Callable[[], None] = accelerator.wait_for_everyone
        self.gather: Callable[[Tensor], Tensor] = accelerator.gather
        self.main_process_first: Callable[[], AbstractContextManager[None]] = accelerator.main_process_first
        self.no_sync: Callable[[nn.Module], AbstractContextManager[None]] = accelerator.no_sync
        self._fsdp_roots: dict[nn.Module, nn.Module] = {}  # by sharded network

    def get_local_indices(self, count: int) -> range:
        """Return this rank's slice of `range(count)`. `count` must be a multiple of `world_size`."""
        local_count = count // self.world_size
        return range(self.rank * local_count, (self.rank + 1) * local_count)

    def reduce_mean(self, metrics: Mapping[str, float]) -> dict[str, float]:
        """Average over ranks, so that all of them stop, validate and save at the same step."""
        if self.world_size == 1:
            return dict(metrics)
        values = self.gather(torch.tensor([[*metrics.values()]], device=self.device))
        return dict(zip(metrics, values.mean(0).tolist(), strict=True))

    def shard_model(self, network: nn.Module) -> None:
        """Shard `network` in place with FSDP. It may be on the meta device."""
        from torch.distributed.fsdp import fully_shard

        mesh = torch.distributed.device_mesh.init_device_mesh(self.device.type, (self.world_size,))
        root = self._fsdp_roots[network] = _LossModule(network)
        for block in [block for block in network.modules() if isinstance(block, TransformerBlock)]:
            fully_shard(block, mesh=mesh, reshard_after_forward=True)
        # Each rank's batch decides which conditioning networks it uses, but all ranks must reduce the same gradients.
        fully_shard(root, mesh=mesh, reshard_after_forward=True).set_reduce_scatter_unused_params(True)

    def is_sharded(self, network: nn.Module) -> bool:
        return network in self._fsdp_roots

    def wrap_model(self, network: nn.Module) -> nn.Module:
        """Return a module that calls its argument, a loss function, and averages `network`'s gradients over ranks."""
        if self.is_sharded(network):
            return self._fsdp_roots[network]
        module = _LossModule(network)
        return module if self.world_size == 1 else DistributedDataParallel(module, find_unused_parameters=True)


def gather_full_tensor(tensor: Tensor) -> Tensor:
    """Return the full tensor of a DTensor. Collective: call it on every rank."""
    return tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor


def shard_like(tensor: Tensor, reference: Tensor) -> Tensor:
    """If `reference` is a DTensor, return this rank's shard of `tensor`, which every rank must hold in full."""
    if not (hasattr(reference, "device_mesh") and hasattr(reference, "placements")):
        return tensor
    from torch.distributed.tensor import distribute_tensor

    return distribute_tensor(tensor, reference.device_mesh, reference.placements, src_data_rank=None)
