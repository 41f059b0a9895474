"""Shards a Make-A-Scene model's transformer with FSDP. Only the main process ever holds all of it, on the CPU."""

from dataclasses import replace

from scenewright.models.make_a_scene.components import MakeASceneComponents, build_transformer
from scenewright.models.state_dict import init_empty_weights
from scenewright.training.distributed import DistributedContext


def shard_components(source: MakeASceneComponents, distributed: DistributedContext) -> MakeASceneComponents:
    """Return a copy of the main process's `source` on this rank's device, with a sharded transformer.

    The copy is built on the meta device, and allocated after sharding. On other ranks, `source` needs no weights.
    """
    from torch.distributed.checkpoint.state_dict import StateDictOptions, set_model_state_dict

    with init_empty_weights():
        components = MakeASceneComponents.from_config(source.config, source.classes, source.text_tokenizer)
    distributed.shard_model(components.transformer)
    options = StateDictOptions(full_state_dict=True, broadcast_from_rank0=True)
    for name, network in components.networks.items():
        weights = source.networks[name].state_dict() if distributed.is_main_process else {}
        set_model_state_dict(network.to_empty(device=distributed.device), weights, options=options)
    return components


def gather_components(components: MakeASceneComponents, distributed: DistributedContext) -> MakeASceneComponents:
    """Return `components` with the whole transformer, on the CPU of the main process. Call it on every rank."""
    from torch.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict

    options = StateDictOptions(full_state_dict=True, cpu_offload=True)
    weights = get_model_state_dict(components.transformer, options=options)
    with init_empty_weights():
        transformer = build_transformer(components.config)
    if distributed.is_main_process:
        transformer.load_state_dict(weights, assign=True)
    return replace(components, transformer=transformer)
