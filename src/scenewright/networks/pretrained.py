"""Builds a frozen `transformers` network from weights that are already in memory."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from torch import Tensor
from transformers import logging


def build_pretrained_network(network_class: Any, config: Any, weights: Mapping[str, Tensor]) -> Any:
    """Use `from_pretrained`, which converts the state-dict keys of earlier `transformers` releases."""
    with ExitStack() as stack:
        if logging.is_progress_bar_enabled():
            stack.callback(logging.enable_progress_bar)
        logging.disable_progress_bar()
        network, info = network_class.from_pretrained(None, config=config, state_dict=weights, output_loading_info=True)
    if mismatched_keys := [*info["missing_keys"], *info["unexpected_keys"]]:
        raise ValueError(f"its weights do not fit {network_class.__name__}: {mismatched_keys[0]}")
    return network.float().eval().requires_grad_(False)
