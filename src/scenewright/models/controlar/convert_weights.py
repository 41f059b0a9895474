"""Converts the published state dicts to ours. Every source key must be consumed or listed in `UNUSED_KEYS`."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from scenewright.networks.config import (
    CodebookConfig,
    SamplingConfig,
    TokenModelConfig,
    TransformerConfig,
    VqganConfig,
    VQModelConfig,
)
from scenewright.networks.vq.model import VQModel

StateDict = dict[str, Tensor]

HEAD_DIM = 64  # of both the transformer and DINOv2; it cannot be inferred from the weights
CONTROL_LAYER_COUNT = 3
DEFAULT_GUIDANCE = 4.0
DINO_PREFIX = "adapter.model."
# ControlAR reads neither table when sampling; the last key is a training statistic.
UNUSED_KEYS = ("condition_embeddings.weight", "condition_mlp.uncond_embedding", "quantize.codebook_used")

BLOCK_KEYS = {
    "attention_norm": "attention_norm",
    "attention.qkv": "attention.wqkv",
    "attention.out": "attention.wo",
    "feed_forward_norm": "ffn_norm",
    "feed_forward.gate": "feed_forward.w1",
    "feed_forward.up": "feed_forward.w3",
    "feed_forward.out": "feed_forward.w2",
}
RESNET_KEYS = {"branch.0": "norm1", "branch.2": "conv1", "branch.3": "norm2", "branch.5": "conv2"}
RESNET_KEYS["skip"] = "nin_shortcut"


def _count_indices(weights: StateDict, pattern: str) -> int:
    """Count the consecutive indices from 0 for which some key starts with `pattern.format(index)`."""
    return next(n for n in range(len(weights)) if not any(key.startswith(pattern.format(n)) for key in weights))


def infer_architecture(transformer: StateDict, tokenizer: StateDict) -> TokenModelConfig:
    layer_count = _count_indices(transformer, "layers.{}.")
    intermediate_size, width = transformer["layers.0.feed_forward.w1.weight"].shape
    side = math.isqrt(len(transformer["condition_mlp.uncond_embedding"]))
    codebook_size, code_width = tokenizer["quantize.embedding.weight"].shape
    quantizer = CodebookConfig(size=codebook_size, width=code_width, l2_normalize=True)
    levels = range(_count_indices(tokenizer, "encoder.conv_blocks.{}."))
    widths = [len(tokenizer[f"encoder.conv_blocks.{level}.res.0.conv1.weight"]) for level in levels]
    backbone = VqganConfig(
        width=widths[0],
        multipliers=tuple(level_width // widths[0] for level_width in widths),
        blocks=_count_indices(tokenizer, "encoder.conv_blocks.0.res.{}."),
        latent_width=len(tokenizer["encoder.conv_out.weight"]),
    )
    body = TransformerConfig(
        block_type="llama",
        num_layers=layer_count,
        hidden_size=width,
        num_heads=width // HEAD_DIM,
        num_kv_heads=width // HEAD_DIM,
        head_dim=HEAD_DIM,
        intermediate_size=intermediate_size,
        conditioning_layers=tuple(i * (layer_count // CONTROL_LAYER_COUNT) for i in range(1, CONTROL_LAYER_COUNT)),
    )
    return TokenModelConfig(
        grids=((side, side),),
        max_text_length=len(transformer["cls_embedding.uncond_embedding"]),
        image_tokenizer=VQModelConfig(backbone=backbone, quantizer=quantizer),
        transformer=body,
        sampling=SamplingConfig(guidance=DEFAULT_GUIDANCE),
    )


def _permute_rope(qkv: Tensor) -> Tensor:
    """Permute the query and key rows from interleaved RoPE pairs to our half-split layout."""
    queries_and_keys, values = qkv.split(2 * len(qkv) // 3)
    return torch.cat([queries_and_keys.unflatten(0, (-1, HEAD_DIM // 2, 2)).transpose(1, 2).flatten(0, 2), values])


def convert_transformer_weights(source: StateDict, config: TransformerConfig) -> tuple[StateDict, StateDict]:
    """Return the state dicts of the transformer and the jointly trained DINOv2. Pops the keys of `source`."""
    names = {
        "image.embedding": "tok_embeddings.weight",
        "image.logits": "output.weight",
        "no_text": "cls_embedding.uncond_embedding",
        "body.norm.weight": "norm.weight",
    }
    adapters = {
        "text_adapter": "cls_embedding.cap_proj",
        "scene_adapter.0": "adapter_mlp",
        "scene_adapter.1": "condition_mlp.cap_proj",
        **{f"joins.{i}": f"condition_layers.{i}" for i in range(CONTROL_LAYER_COUNT)},
    }
    for name, source_name in adapters.items():
        names |= {f"{name}.0.weight": f"{source_name}.fc1.weight", f"{name}.2.weight": f"{source_name}.fc2.weight"}
    for layer in range(config.num_layers):
        names |= {f"body.blocks.{layer}.{a}.weight": f"layers.{layer}.{b}.weight" for a, b in BLOCK_KEYS.items()}
    converted = {key: source.pop(source_key) for key, source_key in names.items()}
    converted |= {key: _permute_rope(weight) for key, weight in converted.items() if ".qkv." in key}
    dino = {key.removeprefix(DINO_PREFIX): source.pop(key) for key in [*source] if key.startswith(DINO_PREFIX)}
    _check_no_unexpected_keys(source)
    return converted | {key: torch.zeros(1, config.hidden_size) for key in ("text.embedding", "text.logits")}, dino


def _iterate_layer_names(backbone: VqganConfig, is_decoder: bool) -> Iterator[str]:
    """Yield the names of the source's layers that have weights, in execution order."""
    levels, middle = len(backbone.multipliers), ("mid.0", "mid.1", "mid.2")
    yield from ("conv_in", *middle) if is_decoder else ()
    for level in range(levels):
        for block in range(backbone.blocks + is_decoder):
            yield f"conv_blocks.{level}.res.{block}"
            yield from [f"conv_blocks.{level}.attn.{block}"] * (level == (0 if is_decoder else levels - 1))
        yield from [f"conv_blocks.{level}.{'up' if is_decoder else 'down'}sample.conv"] * (level < levels - 1)
    yield from ("norm_out",) if is_decoder else (*middle, "norm_out", "conv_out")


def _convert_layer(layer: nn.Module, prefix: str, source: StateDict) -> StateDict:
    weights = {}
    for key in layer.state_dict():
        part, _, kind = key.rpartition(".")
        if part in ("qkv", "out"):  # 1 x 1 convolutions in the source, linear layers here
            tensors = [source.pop(f"{prefix}.{x}.{kind}") for x in ("qkv" if part == "qkv" else ["proj_out"])]
            weights[key] = torch.cat(tensors).flatten(int(kind == "weight"))
        else:
            weights[key] = source.pop(".".join(filter(None, (prefix, RESNET_KEYS.get(part, part), kind))))
    return weights


def convert_tokenizer_weights(source: StateDict, network: VQModel, config: VQModelConfig) -> StateDict:
    """Return the state dict for `network`. Pops the keys of `source`."""
    assert isinstance(config.backbone, VqganConfig)
    names = {
        "quantiser.codebook": "quantize.embedding",
        "encoder.stem": "encoder.conv_in",
        "encoder.head": "quant_conv",
        "decoder.stem": "post_quant_conv",
        "decoder.head": "decoder.conv_out",
    }
    for side in ("encoder", "decoder"):
        body = [name for name, layer in network.get_submodule(f"{side}.body").named_children() if layer.state_dict()]
        pairs = zip(body, _iterate_layer_names(config.backbone, side == "decoder"), strict=True)
        names |= {f"{side}.body.{name}": f"{side}.{source_name}" for name, source_name in pairs}
    converted = {
        f"{name}.{key}": weight
        for name, source_name in names.items()
        for key, weight in _convert_layer(network.get_submodule(name), source_name, source).items()
    }
    _check_no_unexpected_keys(source)
    return converted | {"quantiser.usage": torch.zeros(len(converted["quantiser.codebook.weight"]))}


def _check_no_unexpected_keys(source: StateDict) -> None:
    if unexpected := sorted(source.keys() - UNUSED_KEYS):
        raise ValueError(f"it has {len(unexpected)} weights that ControlAR does not, such as {unexpected[0]}")
