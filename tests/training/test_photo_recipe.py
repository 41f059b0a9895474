"""The recipe of `small`, `landscape` and `base`, scaled down, with random weights in the pretrained networks."""

import json

import lpips
import numpy as np
import pytest
import timm
import torch
import torch.nn.functional as F
from PIL import Image
from safetensors.torch import load_file, save_file

import scenewright
from scenewright import ScenewrightError
from scenewright.data.folder import Folder
from scenewright.models.letterbox import Letterbox
from scenewright.models.make_a_scene.components import MakeASceneComponents
from scenewright.models.request import ImageCondition
from scenewright.sampling.engines import onnx_engine
from scenewright.sampling.engines.onnx_graph import FLOAT_KERNELS
from scenewright.sampling.reference import compute_reference_logits
from scenewright.scene.attributes import CanvasScene
from scenewright.training import losses, pipeline, trainer
from scenewright.training.perceptual import PerceptualFeatureExtractor
from scenewright.training.presets import PRESETS
from scenewright.training.recipe import FeatureLossConfig, Recipe
from scenewright.training.tasks.image_decoder import ImageDecoderTask
from scenewright.training.tasks.image_tokenizer import ImageTokenizerTask
from scenewright.training.tokenization import OnlineTokenDataset


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Noisy 256 px images of sky above grass."""
    root, rng = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    (root / "classes.txt").write_text("sky\ngrass\n")
    for name in ("images", "masks"):
        (root / name).mkdir()
    for index in range(8):
        mask = np.broadcast_to(np.arange(256)[:, None] > 80 + 10 * index, (256, 256)).astype(np.uint8)
        pixels = np.array([[90, 140, 220], [60, 150, 50]])[mask] + rng.integers(-20, 20, (256, 256, 3))
        Image.fromarray(pixels.astype(np.uint8)).save(root / "images" / f"{index}.png")
        Image.fromarray(mask).save(root / "masks" / f"{index}.png")
    return Folder(root, root / "classes.txt")


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    directory = tmp_path_factory.mktemp("pretrained")
    fields, tiny = PRESETS["small"].model_dump(), PRESETS["tiny"].model_dump()
    backbone = {"kind": "conv", "encoder_widths": [4, 4, 8], "encoder_blocks": 1}
    backbone |= {"decoder_widths": [8, 4, 4, 4], "decoder_blocks": [1, 1, 0, 0], "guided_upsampling": True}
    fields["architecture"] = tiny["architecture"] | {"features": fields["architecture"]["features"]}
    fields["architecture"]["image_tokenizer"]["backbone"] = backbone
    for stage in PRESETS["small"].get_stages():
        fields[stage] |= {"steps": 3, "batch": 2}
    for stage in ("transformer", "guidance"):
        fields[stage] |= {"tokenize_online": "always", "scene_batch": 1}
    for loss, name, options in (
        (fields["polish"]["perceptual"], "test_resnet", {}),
        (fields["polish"]["feature_adversarial"][0], "test_resnet", {}),
        (fields["polish"]["feature_adversarial"][1], "test_vit", {"img_size": 32}),
    ):
        save_file(timm.create_model(name, **options).state_dict(), weights := directory / f"{name}.safetensors")
        loss.update(network=name, weights=str(weights), size=32)
    fields["polish"]["feature_adversarial"][1]["layers"] = (1, 3, 5)
    fields["polish"]["perceptual"]["lpips"] = False
    fields["polish"] |= {"averaged_fraction": 0.7, "face": None, "objects": None, "crop": 2}
    return Recipe.model_validate(fields)


@pytest.fixture(scope="module")
def model_directory(photos, recipe, tmp_path_factory):
    return pipeline.train(photos, tmp_path_factory.mktemp("photo") / "model", preset=recipe)


def test_online_tokenization_writes_no_cache_and_the_model_generates(model_directory):
    assert not (model_directory / "training/tokens").exists()
    assert scenewright.load(model_directory).generate("sky", size=(320, 224)).image.size == (320, 224)


@pytest.mark.parametrize("stage", ["transformer", "polish"])
def test_resume_is_bit_exact(stage, photos, recipe, model_directory, tmp_path, monkeypatch):
    save = trainer.CheckpointManager.save

    def save_and_interrupt(checkpoint, step, **state):
        save(checkpoint, step, **state)
        if step == 2 and (tmp_path / f"training/checkpoints/{stage}.pt").exists():
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(trainer, "CHECKPOINT_SECONDS", -1)
        patch.setattr(trainer._StageTrainer, "save_preview", lambda self: None)
        patch.setattr(trainer.CheckpointManager, "save", save_and_interrupt)
        pipeline.train(photos, tmp_path, preset=recipe)
    pipeline.train(photos, tmp_path, preset=recipe)
    for path in model_directory.glob("*.safetensors"):
        assert (tmp_path / path.name).read_bytes() == path.read_bytes(), path.name


def test_fine_tuning_adds_the_users_classes_with_the_finetune_preset(recipe, model_directory, tmp_path, monkeypatch):
    """The base knows only two stuff classes. The data has a COCO stuff class, a COCO thing and two of its own."""
    (tmp_path / "data/images").mkdir(parents=True), (tmp_path / "data/masks").mkdir()
    (tmp_path / "data/classes.csv").write_text("name,thing\nsky,0\nflower,0\ncar,1\nforeground object,0\ntractor,1\n")
    mask = np.arange(5, dtype=np.uint8).repeat(16)[None].repeat(64, 0)
    for index in range(3):
        Image.fromarray(mask * 50 + index).save(tmp_path / f"data/images/{index}.png")
        Image.fromarray(mask).save(tmp_path / f"data/masks/{index}.png")
    finetune = PRESETS["finetune"]
    fields = {name: {"micro_batch_size": 2} for name in finetune.get_stages()}
    scaled_down = finetune.with_stage_fields(**fields).model_copy(update={"augmented_sample_count": 3})
    monkeypatch.setitem(PRESETS, "finetune", scaled_down.model_copy(update={"polish": recipe.polish}))
    monkeypatch.setattr(trainer._StageTrainer, "save_preview", lambda self: None)
    directory = pipeline.train(Folder(tmp_path / "data"), tmp_path / "tuned", start_from=model_directory, steps=1)

    assert json.loads((directory / "training/run.json").read_text())["preset"] == "finetune"
    model = scenewright.load(directory)
    assert [record.stage for record in model.history[-5:]] == ["scene", "transformer", "guidance", "extract", "polish"]
    assert (model.architecture.sampling.guidance, model.architecture.sampling.temperature) == (2, 0.7)
    assert model.get_info()["classes"] == ["car", "flower", "foreground object", "grass", "sky", "tractor"]
    assert {model.classes[label].name for label in model.config.thing_labels} == {"car", "tractor"}
    scene = scenewright.Scene.from_label_map(
        tmp_path / "data/masks/0.png", tmp_path / "data/classes.csv", model.classes
    )
    assert model.generate("a tractor", scene=scene, seed=0).scene == scene
    # Grass is the fallback class of flower, and one step changes a weight by about the learning rate.
    stem = model.components.transformer.features.scene.stem.weight
    flower, grass, sky = (
        stem[:, model.config.labels.index(model.classes.get_label(n))] for n in ("flower", "grass", "sky")
    )
    assert (flower - grass).abs().max() < 0.01 < (flower - sky).abs().max()


def test_compiled_blocks_train_the_same_weights(photos, recipe, tmp_path):
    graphs, weights = [], []

    def record_graph(graph, inputs):
        graphs.append(graph)
        return graph.forward

    for policy in ("never", "always"):
        changed = recipe.model_copy(update={"image": recipe.image.model_copy(update={"compile": policy})})
        torch.compiler.reset()
        with torch.compiler.set_stance(force_backend=record_graph), pytest.MonkeyPatch.context() as patch:
            patch.setattr(trainer._StageTrainer, "save_preview", lambda self: None)
            output = pipeline.train(photos, tmp_path / policy, preset=changed, stages=["image"], held_out=0)
        assert bool(graphs) == (policy == "always")
        weights.append(load_file(output / "image_tokenizer.safetensors"))
    torch.testing.assert_close(*weights)


def test_online_batches_cover_all_grids_and_never_repeat(photos, model_directory):
    dataset = OnlineTokenDataset(photos, MakeASceneComponents.load(model_directory))
    batches = [dataset.sample_batch(2, np.random.default_rng(seed)) for seed in range(16)]
    assert {batch.images.shape[1:3] for batch in batches} == {(256, 256), (224, 320), (320, 224)}
    assert len({image.numpy().tobytes() for batch in batches for image in batch.images}) == 32


@pytest.mark.parametrize("prefix", ["", "feature_0_", "feature_1_"])
def test_each_adversarial_loss_reaches_only_its_own_network(prefix, photos, recipe, model_directory):
    tokenizer, rng = MakeASceneComponents.load(model_directory).image_tokenizer, np.random.default_rng(0)
    task = ImageTokenizerTask(tokenizer, recipe.architecture, recipe.polish, photos, torch.device("cpu"))
    for term, expected in (("adversarial", "tokenizer"), ("discriminator", f"{prefix}discriminator")):
        task.model.train().zero_grad()
        task.compute_loss(task.load_batch(photos, rng), rng, 1).metrics[prefix + term].backward()
        reached = {name.split(".")[0] for name, weight in task.model.named_parameters() if weight.grad is not None}
        assert reached == {expected}


def test_classifier_learns_from_real_images_and_the_decoder_from_the_classifier(photos, recipe, model_directory):
    task = ImageDecoderTask(MakeASceneComponents.load(model_directory), recipe.polish, photos, 1)

    def compute_gradients(term):
        rng = np.random.default_rng(0)
        torch.manual_seed(0)
        task.model.train().zero_grad()
        task.compute_loss(task.load_batch(photos, rng), rng, 1).metrics[term].backward()
        return {name: weight.grad for name, weight in task.model.named_parameters() if weight.grad is not None}

    assert {name.split(".")[0] for name in compute_gradients("feature_1_classifier")} == {"feature_1_classifier"}
    before = compute_gradients("feature_1_adversarial")
    torch.nn.init.normal_(task.model["feature_1_classifier"].linear.weight)
    after = compute_gradients("feature_1_adversarial")
    assert {name.split(".")[0] for name in after} == {"tokenizer", "teller"}
    assert not torch.allclose(before["tokenizer.head.weight"], after["tokenizer.head.weight"], rtol=0.1)


def test_class_loss_is_the_cross_entropy_of_the_labeled_pixels():
    generator = torch.Generator().manual_seed(0)
    logits, labels = torch.randn(2, 3, 2, 2, generator=generator), torch.randint(4, (2, 8, 8), generator=generator)
    expected = F.cross_entropy(F.interpolate(logits, scale_factor=4), labels - 1, ignore_index=-1, reduction="none")
    actual = losses.compute_class_loss(logits, F.one_hot(labels).movedim(-1, 1).float())
    torch.testing.assert_close(actual, expected.mean())


@pytest.mark.parametrize(("term", "expected"), [("adversarial", 2), ("feature_0_adversarial", 4.5)])
def test_output_balance_sets_the_gradient_ratio(term, expected, photos, recipe, model_directory, monkeypatch):
    task, outputs = ImageDecoderTask(MakeASceneComponents.load(model_directory), recipe.polish, photos, 1), []
    decode, rng = task._decode_latents, np.random.default_rng(0)
    monkeypatch.setattr(task, "_decode_latents", lambda *inputs: outputs.extend(decode(*inputs)) or outputs)
    monkeypatch.setattr(losses, "MAX_ADAPTIVE_WEIGHT", 1e9)
    metrics = task.compute_loss(task.load_batch(photos, rng), rng, 1).metrics
    norms = [torch.autograd.grad(metrics[name], outputs, retain_graph=True)[0].norm() for name in (term, "pixel")]
    assert (norms[0] / norms[1]).item() == pytest.approx(expected, rel=0.01)


def test_polish_ends_with_the_mean_of_its_last_steps(photos, recipe, model_directory, tmp_path, monkeypatch):
    step, heads = trainer._StageTrainer.step, []

    def step_and_record(self, *arguments):
        metrics = step(self, *arguments)
        heads.append(self.task.last_layer.detach().clone())
        return metrics

    monkeypatch.setattr(trainer._StageTrainer, "step", step_and_record)
    monkeypatch.setattr(trainer._StageTrainer, "save_preview", lambda self: None)
    pipeline.train(photos, tmp_path, preset=recipe, start_from=model_directory, stages=["polish"])
    actual = MakeASceneComponents.load(tmp_path).image_tokenizer.decoder.head.weight
    torch.testing.assert_close(actual, (heads[1] + heads[2]) / 2, atol=1e-6, rtol=1e-3)
    assert not torch.allclose(actual, heads[2], atol=1e-6, rtol=1e-3)


def test_pooled_pixel_loss_ignores_texture():
    target, stripes = torch.zeros(1, 3, 8, 8), torch.tensor([1.0, -1.0]).repeat(4)
    assert [losses.pixel_loss(target + stripes + 0.25, target, 0, size).item() for size in (1, 4)] == [1, 0.25]


def test_linearized_loss_keeps_value_and_gradient():
    weight = torch.tensor([1.0, 2.0], requires_grad=True)
    loss = losses.linearize_loss((output := 3 * weight).pow(3).sum(), output)
    loss.backward()
    assert (loss.item(), weight.grad.tolist()) == (27 + 216, [81, 324])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_perceptual_loss_equals_reference_lpips(tmp_path, monkeypatch):
    load = torch.load
    monkeypatch.setattr(torch, "load", lambda path, *_, **__: load(path, "cpu", weights_only=False))
    reference = lpips.LPIPS(net="vgg", pnet_rand=True, verbose=False)
    with torch.device("meta"):
        shapes = timm.create_model("vgg16.tv_in1k", features_only=True).state_dict()
    convolutions = dict(zip(shapes, reference.net.state_dict().values(), strict=True))
    create_model = timm.create_model

    def create_with_reference_weights(name, pretrained, **options):
        network = create_model(name, **options)
        network.load_state_dict(convolutions)
        return network

    monkeypatch.setattr(timm, "create_model", create_with_reference_weights)
    network = PerceptualFeatureExtractor(FeatureLossConfig(network="vgg16.tv_in1k", size=32, lpips=True))
    first, second = torch.rand(2, 3, 3, 32, 32) * 2 - 1
    actual = losses.perceptual_loss(network, first, second, 32, network.channel_weights)
    assert actual.item() == pytest.approx(reference(first, second).mean().item(), rel=1e-3)


def test_lpips_weights_are_refused_for_another_network(recipe):
    with pytest.raises(ScenewrightError, match="lpips=true needs VGG-16's channels"):
        PerceptualFeatureExtractor(recipe.polish.perceptual.model_copy(update={"lpips": True}))


@pytest.mark.parametrize("has_preset_key", [True, False])
def test_run_resumes_with_its_recorded_recipe_after_the_preset_changed(has_preset_key, photos, tmp_path, monkeypatch):
    """Without the key, the record is that of a release whose `small` had the patch MLP tokenizer."""
    arguments = {"preset": "small", "steps": 1, "stages": ["scene"]}
    with monkeypatch.context() as patch:
        patch.setitem(PRESETS, "small", PRESETS["illustration"])
        pipeline.train(photos, tmp_path, **arguments)
    (tmp_path / "config.json").unlink()
    record = json.loads((path := tmp_path / "training/run.json").read_text())
    path.write_text(json.dumps({key: value for key, value in record.items() if has_preset_key or key != "preset"}))
    with pytest.raises(ScenewrightError, match="started with other recipe"):
        pipeline.train(photos, tmp_path, **arguments | {"preset": "tiny"})
    pipeline.train(photos, tmp_path, **arguments)
    assert MakeASceneComponents.load(tmp_path).config.architecture.image_tokenizer.backbone.kind == "fast"


@pytest.mark.parametrize("tile", [[[1, -1], [-1, 1]], [[1, -1], [1, -1]], [[1, 1], [-1, -1]]])
def test_checkerboard_loss_measures_the_pattern_that_the_pooled_pixel_loss_misses(tile):
    target, texture = torch.rand(2, 2, 3, 32, 48, generator=torch.Generator().manual_seed(0))
    output = target + 0.1 * torch.tensor(tile).repeat(16, 24)
    assert losses.pixel_loss(output, target, 0, pool_size=4) == pytest.approx(0, abs=1e-6)
    assert losses.compute_checkerboard_loss(output, target) == pytest.approx(0.1)
    assert losses.compute_checkerboard_loss(target + 0.3, target) == pytest.approx(0, abs=1e-6)
    assert losses.compute_checkerboard_loss(target + 0.4 * texture, target) < 0.015


def test_color_loss_ignores_brightness_and_texture_and_weights_green():
    target = torch.zeros(1, 3, 16, 16)
    stripes = torch.tensor([1.0, -1.0]).repeat(8) * torch.tensor([1.0, 0, 0])[:, None, None]
    shifts = [target + torch.tensor(rgb)[:, None, None] for rgb in ([0.5, 0.5, 0.5], [0, 0.1, 0], [0.1, 0, -0.1])]
    actual = [losses.color_loss(output, target).item() for output in (target + stripes, *shifts)]
    assert actual == pytest.approx([0, 0, 0.3, 0.1], abs=1e-6)


@pytest.mark.parametrize("engine", ["torch", "onnx"])
def test_joint_guidance_gives_the_unconditional_branch_neither_input(model_directory, engine, monkeypatch):
    monkeypatch.setattr(onnx_engine, "SMALL_MODEL_KERNELS", FLOAT_KERNELS)
    model, features = scenewright.load(model_directory, engine=engine), {}
    for text, name in (("sky", "sky"), ("sky and grass", "sky"), ("sky", "grass")):
        scene = scenewright.Scene.from_spec({"size": "256", "regions": [name]})
        request = model.build_request(text, Letterbox.from_size(model.architecture, None, None), 0)
        condition = ImageCondition(request, CanvasScene(scene.layers, {}))
        features[text, name] = (sequence := model.build_sequence(condition))[-1].conditioning.features
    base, *others = features.values()
    assert [(not base[0].equal(other[0]), base[1].equal(other[1])) for other in others] == [(True, True)] * 2
    sequence[-1] = sequence[-1]._replace(tokens=np.arange(256) % 64)
    expected = compute_reference_logits(model.transformer, sequence, 3).numpy()
    np.testing.assert_allclose(model.sampler.compute_logits(sequence, 3), expected, atol=1e-3)


def load_with_sampling(directory, engine=None, **fields):
    model = scenewright.load(directory, engine=engine)
    sampling = model.architecture.sampling.model_copy(update=fields)
    model.architecture = model.architecture.model_copy(update={"sampling": sampling})
    return model


def test_scene_guidance_fraction_interpolates_the_unconditional_branch(model_directory):
    def compute_features(text, fraction):
        model = load_with_sampling(model_directory, scene_guidance_fraction=fraction)
        scene = CanvasScene(scenewright.Scene.from_spec({"size": "256", "regions": ["grass"]}).layers, {})
        request = model.build_request(text, Letterbox.from_size(model.architecture, None, None), 0)
        return model.build_sequence(ImageCondition(request, scene))[-1].conditioning.features

    (conditional, blank), (scene_only, _) = compute_features("sky", 1), compute_features("", 1)
    expected = torch.stack([conditional, 0.25 * blank + 0.75 * scene_only])
    torch.testing.assert_close(compute_features("sky", 0.25), expected)


@pytest.mark.parametrize("engine", ["torch", "onnx"])
def test_unguided_scene_rows_equal_those_at_guidance_1(engine):
    def sample_scenes(guidance, row_count):
        model = load_with_sampling("landscape", engine, unguided_scene_rows=row_count)
        letterboxes = [Letterbox.from_size(model.architecture, size, None) for size in ((256, 256), (320, 224))]
        requests = [model.build_request("a dense forest", letterbox, 3) for letterbox in letterboxes]
        return model.sample_scene_tokens([request._replace(guidance=guidance) for request in requests])

    for count, unguided, mixed, guided in zip(
        (16, 20), *map(sample_scenes, (1, 5, 5), (0, 2, 0), strict=True), strict=True
    ):
        assert mixed[:count].tolist() == unguided[:count].tolist() != guided[:count].tolist()
        assert mixed[count:].tolist() != unguided[count:].tolist()


def test_green_latent_loss_targets_only_the_last_channel():
    images = torch.zeros(1, 3, 16, 32)
    images[:, 1, :, :16], images[:, 1, :, 16:] = 0.1, -0.9
    latents = torch.tensor([[[[9, 0.35], [-9, -0.5]]]])
    assert losses.green_latent_loss(latents, images).item() == pytest.approx(0.5**2 / 2)
