"""ControlAR's files in their published layout, but small, and with seeded random weights."""

import zlib

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import T5Config

import scenewright

WORDS = ["<pad>", "</s>", "<unk>", "a", "dog", "cat", "on", "grass", "red", ",", "by", "night"]


def generate_weights(shapes):
    """Return nonzero weights seeded by name. NumPy guarantees that RandomState's stream is stable."""
    weights = {}
    for name, shape in shapes.items():
        values = np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape).astype(np.float32)
        is_norm_weight = len(shape) == 1 and not name.endswith("bias")
        scale = 0.3 if len(shape) == 1 else 1 if "embedding" in name.rpartition(".")[0][-12:] else 1.7
        weights[name] = torch.from_numpy(
            values * scale / float(np.prod(shape[1:]) ** 0.5 if scale > 1 else 1) + is_norm_weight
        )
    return weights


def get_layer_shapes(name, *shape):
    return {f"{name}.weight": shape, f"{name}.bias": shape[:1]}


def get_controlar_shapes(layers, width, hidden, side, codes, text_width, dino_layers):
    shapes = {f"{name}.weight": (codes, width) for name in ("tok_embeddings", "condition_embeddings", "output")}
    shapes |= {"cls_embedding.uncond_embedding": (120, text_width), "condition_mlp.uncond_embedding": (side**2, width)}
    inputs = {"cls_embedding.cap_proj": text_width, "adapter_mlp": 384, "condition_mlp.cap_proj": width}
    for name, size in (inputs | {f"condition_layers.{n}": width for n in range(3)}).items():
        shapes |= {f"{name}.fc1.weight": (width, size), f"{name}.fc2.weight": (width, width)}
    block = {"attention.wqkv": (3 * width, width), "attention.wo": (width, width), "feed_forward.w2": (width, hidden)}
    block |= {"feed_forward.w1": (hidden, width), "feed_forward.w3": (hidden, width)}
    block |= {"attention_norm": (width,), "ffn_norm": (width,)}
    shapes |= {f"layers.{n}.{name}.weight": shape for n in range(layers) for name, shape in block.items()}
    dino = get_layer_shapes("embeddings.patch_embeddings.projection", 384, 3, 14, 14) | get_layer_shapes(
        "layernorm", 384
    )
    dino |= {"embeddings.cls_token": (1, 1, 384), "embeddings.mask_token": (1, 384)}
    dino["embeddings.position_embeddings"] = (1, 1370, 384)
    for prefix in (f"encoder.layer.{n}" for n in range(dino_layers)):
        for name in ("attention.query", "attention.key", "attention.value", "output.dense"):
            dino |= get_layer_shapes(f"{prefix}.attention.{name}", 384, 384)
        dino |= get_layer_shapes(f"{prefix}.mlp.fc1", 1536, 384) | get_layer_shapes(f"{prefix}.mlp.fc2", 384, 1536)
        for n in (1, 2):
            dino |= get_layer_shapes(f"{prefix}.norm{n}", 384) | {f"{prefix}.layer_scale{n}.lambda1": (384,)}
    return shapes | {"norm.weight": (width,)} | {f"adapter.model.{name}": shape for name, shape in dino.items()}


def get_vq_shapes(multipliers, latent, codes):
    def get_resnet_shapes(prefix, inputs, width):
        shapes = get_layer_shapes(f"{prefix}.norm1", inputs) | get_layer_shapes(f"{prefix}.conv1", width, inputs, 3, 3)
        shapes |= get_layer_shapes(f"{prefix}.norm2", width) | get_layer_shapes(f"{prefix}.conv2", width, width, 3, 3)
        return shapes | (get_layer_shapes(f"{prefix}.nin_shortcut", width, inputs, 1, 1) if inputs != width else {})

    def get_attention_shapes(prefix, width):
        convolutions = (
            get_layer_shapes(f"{prefix}.{name}", width, width, 1, 1) for name in ("q", "k", "v", "proj_out")
        )
        return get_layer_shapes(f"{prefix}.norm", width) | {
            key: shape for shapes in convolutions for key, shape in shapes.items()
        }

    widths = [128 * multiplier for multiplier in multipliers]
    max_width, last = widths[-1], len(widths) - 1
    shapes = get_layer_shapes("quant_conv", 8, latent, 1, 1) | get_layer_shapes("post_quant_conv", latent, 8, 1, 1)
    shapes |= {"quantize.embedding.weight": (codes, 8), "quantize.codebook_used": (65536,)}
    for side, levels, io_channels in (("encoder", widths, (3, latent)), ("decoder", widths[::-1], (latent, 3))):
        is_decoder, inputs = side == "decoder", levels[0]
        shapes |= get_layer_shapes(f"{side}.conv_in", inputs, io_channels[0], 3, 3) | get_attention_shapes(
            f"{side}.mid.1", max_width
        )
        shapes |= get_resnet_shapes(f"{side}.mid.0", max_width, max_width) | get_resnet_shapes(
            f"{side}.mid.2", max_width, max_width
        )
        for level, width in enumerate(levels):
            prefix = f"{side}.conv_blocks.{level}"
            for block in range(2 + is_decoder):
                shapes |= get_resnet_shapes(f"{prefix}.res.{block}", width if block else inputs, width)
                shapes |= (
                    get_attention_shapes(f"{prefix}.attn.{block}", width)
                    if level == (0 if is_decoder else last)
                    else {}
                )
            shapes |= (
                get_layer_shapes(f"{prefix}.{'up' if is_decoder else 'down'}sample.conv", width, width, 3, 3)
                if level < last
                else {}
            )
            inputs = width
        shapes |= get_layer_shapes(f"{side}.norm_out", inputs) | get_layer_shapes(
            f"{side}.conv_out", io_channels[1], inputs, 3, 3
        )
    return shapes


def write_t5(directory, width=32, hidden=48, layers=1, heads=2):
    sizes = {"d_model": width, "d_ff": hidden, "num_layers": layers, "num_heads": heads, "d_kv": width // heads}
    T5Config(vocab_size=len(WORDS), feed_forward_proj="gated-gelu", **sizes).save_pretrained(directory)
    block = {f"0.SelfAttention.{name}": (width, width) for name in "qkvo"} | {"1.DenseReluDense.wo": (width, hidden)}
    block |= {f"1.DenseReluDense.wi_{n}": (hidden, width) for n in (0, 1)}
    block |= {f"{n}.layer_norm": (width,) for n in (0, 1)}
    shapes = {f"encoder.block.{n}.layer.{name}": shape for n in range(layers) for name, shape in block.items()}
    shapes |= {"shared": (len(WORDS), width), "encoder.final_layer_norm": (width,), "lm_head": (len(WORDS), width)}
    shapes["encoder.block.0.layer.0.SelfAttention.relative_attention_bias"] = (32, heads)
    save_file(
        generate_weights({f"{name}.weight": shape for name, shape in shapes.items()}), directory / "model.safetensors"
    )
    tokenizer = Tokenizer(models.WordLevel({word: token_id for token_id, word in enumerate(WORDS)}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing(single="$A </s>", special_tokens=[("</s>", 1)])
    tokenizer.save(str(directory / "tokenizer.json"))


def write_checkpoints(directory, text_width=32):
    save_file(
        generate_weights(get_controlar_shapes(6, 128, 512, 6, 48, text_width, 1)),
        directory / "seg_cocostuff.safetensors",
    )
    torch.save({"model": generate_weights(get_vq_shapes((1, 1, 1, 1, 2), 16, 48))}, directory / "vq_ds16_t2i.pt")


@pytest.fixture(scope="session")
def checkpoint_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("controlar")
    write_checkpoints(directory)
    write_t5(directory / "flan-t5-xl")
    return directory


@pytest.fixture(scope="session")
def photo(checkpoint_directory):
    return scenewright.load(checkpoint_directory, "cpu")
