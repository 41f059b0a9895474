"""VQ-IMG's discriminators, and the losses that train them and the decoder against each other."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from scenewright.networks.discriminator import FeatureClassifier, FeatureDiscriminator, build_patch_discriminator
from scenewright.training import losses
from scenewright.training.perceptual import DiscriminatorFeatureExtractor
from scenewright.training.recipe import AdversarialLossConfig, ImageTokenizerStageConfig

Inputs = tuple[Tensor | Sequence[Tensor], ...]
WeightFn = Callable[[AdversarialLossConfig, Tensor], Tensor]


class AdversarialLosses:
    """Each loss reaches only its own network, so one backward pass serves the decoder and the discriminators."""

    def __init__(self, stage: ImageTokenizerStageConfig, class_count: int, device: torch.device) -> None:
        self.stage, self.networks = stage, dict[str, nn.Module]()
        if stage.adversarial:
            self.networks["discriminator"] = build_patch_discriminator(stage.adversarial.width)
        self.extractors = [DiscriminatorFeatureExtractor(config).to(device) for config in stage.feature_adversarial]
        for index, (config, extractor) in enumerate(zip(stage.feature_adversarial, self.extractors, strict=True)):
            discriminator = FeatureDiscriminator(extractor.feature_sizes, config.width, class_count)
            self.networks[f"feature_{index}_discriminator"] = discriminator
            if config.class_weight and class_count > 1:
                classifier = FeatureClassifier(extractor.feature_sizes[-1], class_count - 1)
                self.networks[f"feature_{index}_classifier"] = classifier

    def compute_terms(
        self, output: Tensor, target: Tensor, class_fractions: Tensor, compute_weight: WeightFn, progress: float
    ) -> dict[str, Tensor]:
        """`compute_weight` returns the multiplier that balances a generator loss against the reconstruction."""
        terms = {}

        def add_terms(
            prefix: str, config: AdversarialLossConfig, real: Inputs, fake: Inputs, class_loss: Tensor | float = 0
        ) -> None:
            discriminator = self.networks[f"{prefix}discriminator"]
            detached = tuple(x.detach() if isinstance(x, Tensor) else [y.detach() for y in x] for x in fake)
            logits = (_list_logits(discriminator(*inputs)) for inputs in (real, detached))
            terms[f"{prefix}discriminator"] = torch.stack([*map(losses.hinge_loss, *logits, strict=True)]).mean()
            if ramp := losses.compute_adversarial_ramp(progress, config.start, config.ramp):
                loss = -torch.stack([x.mean() for x in _list_logits(_call_frozen(discriminator, *fake))]).mean()
                loss = losses.linearize_loss(loss + class_loss, output)
                terms[f"{prefix}adversarial"] = config.weight * ramp * compute_weight(config, loss) * loss

        if patch := self.stage.adversarial:
            add_terms("", patch, (target[: patch.max_images_per_batch],), (output[: patch.max_images_per_batch],))
        for index, (config, extractor) in enumerate(zip(self.stage.feature_adversarial, self.extractors, strict=True)):
            count = config.max_images_per_batch
            real, fake = map(extractor, losses.augment_discriminator_inputs(target[:count], output[:count]))
            prefix, classes, class_loss = f"feature_{index}_", class_fractions[:count], output.new_zeros(())
            if classifier := self.networks.get(f"{prefix}classifier"):
                terms[f"{prefix}classifier"] = losses.compute_class_loss(classifier(real[-1]), classes)
                class_loss = losses.compute_class_loss(_call_frozen(classifier, fake[-1]), classes)
            add_terms(prefix, config, (real, classes), (fake, classes), config.class_weight * class_loss)
        return terms


def _call_frozen(network: nn.Module, *inputs: Tensor | Sequence[Tensor]) -> Tensor:
    """Call `network` such that gradients reach only its inputs."""
    weights = {name: weight.detach() for name, weight in network.named_parameters()}
    return torch.func.functional_call(network, weights, inputs)


def _list_logits(logits: Tensor | list[Tensor]) -> list[Tensor]:
    """Return the logits of each of a discriminator's heads."""
    return [x.float() for x in (logits if isinstance(logits, list) else [logits])]
