"""Lets a module declare which parameters are not hidden weight matrices, and which grow with a vocabulary."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from torch import Tensor, nn


class ParameterGroups(NamedTuple):
    """Lookup tables and output heads, whose rows are independent and so do not suit Muon. Both groups use AdamW."""

    embeddings: Sequence[Tensor] = ()  # rows are updated rarely, so `embedding_lr_multiplier` applies
    tables: Sequence[Tensor] = ()  # at the base learning rate


class KeyedParameter(NamedTuple):
    """A parameter with the same number of rows along `axis` for each key, either in blocks or `interleaved`."""

    weight: Tensor
    keys: Sequence[Hashable]
    axis: int = 0
    interleaved: bool = False

    def view_by_key(self) -> Tensor:
        """Return a view whose first axis indexes the keys."""
        shape = (-1, len(self.keys)) if self.interleaved else (len(self.keys), -1)
        return self.weight.unflatten(self.axis, shape).movedim(self.axis + self.interleaved, 0)


def collect_parameter_groups(network: nn.Module) -> ParameterGroups:
    """Merge the groups of every submodule that has a `get_parameter_groups` method."""
    modules: list[Any] = [module for module in network.modules() if hasattr(module, "get_parameter_groups")]
    groups = [module.get_parameter_groups() for module in modules]
    embeddings = [weight for group in groups for weight in group.embeddings]
    return ParameterGroups(embeddings, [weight for group in groups for weight in group.tables])
