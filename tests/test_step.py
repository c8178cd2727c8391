"""One step's mathematics: the fused pass, SAM, the schedules, SSRT's switches and safe training."""

import copy
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import timm
import torch
from accelerate import Accelerator
from torch.nn.utils import parameters_to_vector

from benchmarks.plain_step import plain_sdat_nvc_step
from retail_uda.models.fusing import fuse_norms
from retail_uda.models.network import Network
from retail_uda.models.pretrained import Architecture
from retail_uda.training.objective import Objective
from retail_uda.training.terms.base import Step
from retail_uda.training.terms.safe_training import SafeTraining
from retail_uda.training.updates import Updater
from tests.helpers import architecture, minute_settings, network_for


def prepared(method, number=500, **changes):
    settings = minute_settings(method=method, **changes)
    objective = Objective(network_for(settings), settings, 8)
    images = {"source": torch.rand(8, 3, 32, 32), "target": torch.rand(8, 3, 32, 32)}
    step = Step(number, 0.5, np.random.default_rng(0), images, torch.arange(8) % 4, torch.full((8,), -1))
    for term in objective.each_term():
        term.draw(step, objective.network)
    return objective, step, Updater(objective, objective, settings, Accelerator(cpu=True))


@pytest.mark.parametrize("recompute", [False, True])
def test_staged_backbone_equals_timm(recompute):
    encoder, images = network_for(minute_settings()).encoder, torch.rand(3, 3, 32, 32, requires_grad=True)
    encoder.checkpointing = recompute
    ours, theirs = encoder.finish(encoder.advance(encoder.tokenise(images), 1), 1), encoder.backbone(images)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(encoder.descriptors(images)[:, :64], theirs)
    torch.testing.assert_close(*(torch.autograd.grad(features[:, 0].sum(), images)[0] for features in (ours, theirs)))


@pytest.mark.parametrize("kind", [architecture(), Architecture("mobilenetv3_small_050", {})], ids=["ViT", "CNN"])
def test_avoiding_slow_bf16_kernels_changes_no_gradient(kind):
    torch.manual_seed(0)
    usual, images = Network(kind.build(32), kind, minute_settings().model, 4).eval(), torch.rand(4, 3, 32, 32)
    (quick := copy.deepcopy(usual)).encoder.avoid_slow_bf16()
    for network in (usual, quick):
        network.features(images)[:, 0].sum().backward()
    torch.testing.assert_close(*([weight.grad for weight in own.parameters()] for own in (usual, quick)))


@pytest.mark.parametrize("name", ["mobilenetv3_small_050", "mobilenetv4_conv_small_050", "test_efficientnet"])
@pytest.mark.parametrize("training", [False, True])
def test_fusing_norms_changes_no_descriptor_gradient_or_statistic(name, training):
    torch.manual_seed(0)
    kind, images = Architecture(name, {}), torch.rand(4, 3, 64, 64, dtype=torch.float64)
    usual = Network(kind.build(64), kind, replace(minute_settings().model, frozen=0.4), 4).double().train(training)
    norms = [layer for layer in usual.modules() if isinstance(layer, torch.nn.BatchNorm2d)]
    for values in (own for norm in norms for own in (norm.weight, norm.bias, norm.running_mean, norm.running_var)):
        values.data.uniform_(0.5, 1)
    fuse_norms((quick := copy.deepcopy(usual)).encoder.backbone)

    def outcome(network):
        with torch.profiler.profile() as profile:
            descriptors = network.descriptors(images)
        descriptors.sum().backward()
        passes = sum(event.name == "aten::batch_norm" for event in profile.events())
        return passes, [descriptors, *(weight.grad for weight in network.parameters()), *network.buffers()]

    (passes, expected), (fewer, found) = outcome(usual), outcome(quick)
    torch.testing.assert_close(found, expected)
    assert passes > fewer == sum(norm.training for norm in norms)


def test_a_shorter_rise_gives_the_reversal_of_a_later_step():
    def gradient(number, **changes):
        objective, step, _ = prepared("dann", number, **changes)
        weight = objective.network.encoder.backbone.blocks[0].mlp.fc1.weight
        return torch.autograd.grad(objective.eval()(step)["domain"], weight)[0]

    assert gradient(100, **{"domain.rise": 200}).equal(gradient(500))
    assert not gradient(100).equal(gradient(500))


def test_sam_update_equals_a_hand_computation():
    objective, step, update = prepared("sdat", **{"sam.rho": 0.5})
    twin = copy.deepcopy(objective)
    before = {name: weight.detach().clone() for name, weight in twin.named_parameters()}
    first, weights = twin(step), list(twin.network.parameters())
    ascent = torch.autograd.grad(first["source"] + first["mcc"], weights)
    norm = torch.cat([gradient.flatten() for gradient in ascent]).norm()
    for weight, gradient in zip(weights, ascent, strict=True):
        weight.data += 0.5 * gradient / norm
    sum(twin(step).values()).backward()
    update(step)
    for (name, found), perturbed in zip(objective.named_parameters(), twin.parameters(), strict=True):
        rate = 0.015 * 1.5**-0.75 * (0.1 if "backbone" in name else 1)
        # Nesterov's first step is 1.9 gradients long.
        expected = before[name] - rate * 1.9 * (perturbed.grad + 1e-3 * before[name])
        torch.testing.assert_close(found, expected, atol=1e-6, rtol=1e-4)


def test_fused_step_equals_the_plain_three_pass_step():
    objective, step, update = prepared("sdat+nvc")
    twin, _, twin_update = prepared("sdat+nvc")
    update(step)
    plain_sdat_nvc_step(twin, twin_update, step)
    # BatchNorm's running statistics too, which take in all six passes.
    torch.testing.assert_close(objective.state_dict(), twin.state_dict(), atol=1e-5, rtol=1e-4)
    assert objective.network.head.bottleneck[1].num_batches_tracked == 6


def refinement_gradient(**changes):
    settings = {f"refinement.{name}": value for name, value in ({"threshold": 0, "layers": (1,)} | changes).items()}
    objective, step, _ = prepared("ssrt", **settings)
    loss = objective.eval()(step)["refinement"]
    [gradient] = torch.autograd.grad(loss, objective.network.encoder.backbone.blocks[0].mlp.fc1.weight)
    return gradient


@pytest.mark.parametrize(
    "switch",
    [
        {"layers": (0,)},
        {"raw_input": True},
        {"teacher": "perturbed"},
        {"block_gradients": ("tokens",)},
        {"block_gradients": ("clean-teacher",)},
        {"threshold": 0.9},
        {"safe": False},
    ],
)
def test_each_ablation_switch_changes_the_gradient(switch):
    usual = refinement_gradient(teacher="clean")
    assert usual.equal(refinement_gradient(teacher="clean", block_gradients=("perturbed-teacher",)))
    assert not usual.equal(refinement_gradient(**{"teacher": "clean"} | switch))


def test_vat_finds_a_direction_worse_than_chance():
    objective, step, _ = prepared("source-only+vat", **{"vat.radius": 3})
    offset = (step.views["adversarial"] - step.views["target"]) / objective.network.std
    torch.testing.assert_close(offset.flatten(1).norm(dim=1), torch.full((8,), 3.0))
    adversarial = objective.eval()(step)["vat"]
    step.views["adversarial"] = step.views["target"] + offset.flip(-1, -2) * objective.network.std
    assert adversarial > 3 * objective(step)["vat"]


def watch(safety, everything, first, diversities):
    for step, diversity in enumerate(diversities, first):
        for tensor in (*everything.parameters(), everything.network.head.bottleneck[1].running_mean):
            tensor.data += 1
        safety.watch(step, torch.arange(diversity), everything)


def test_a_collapse_really_restores_the_weights_and_slows_the_ramp():
    objective, _, _ = prepared("ssrt-baseline")
    safety = SafeTraining(interval=4, depth=1)
    safety.take_snapshot(objective)
    watch(safety, objective, 0, [8, 8, 7, 8])
    good = copy.deepcopy(objective.state_dict())
    assert (safety.restores, safety.ramp(4)) == (0, 1)
    watch(safety, objective, 4, [8, 8, 3, 2])
    torch.testing.assert_close(objective.state_dict(), good, rtol=0, atol=0)
    assert (safety.restores, safety.start, safety.period, safety.ramp(8)) == (1, 8, 4, 0)
    # A steady but low interval is judged against the last good one.
    watch(safety, objective, 8, [3, 3, 3, 3])
    torch.testing.assert_close(objective.state_dict(), good, rtol=0, atol=0)
    assert (safety.restores, safety.start, safety.period) == (2, 12, 8)
    watch(safety, objective, 12, [8, 8, 8, 8])
    assert safety.restores == 2
    assert not objective.network.head.bottleneck[0].weight.equal(good["network.head.bottleneck.0.weight"])


def in_precision(method, precision, **changes):
    objective, step, _ = prepared(method, **changes)
    objective.network.precision = precision
    update = Updater(objective, objective, minute_settings(method=method, **changes), Accelerator(cpu=True))

    def moved():
        before = parameters_to_vector(objective.parameters())
        update(step)
        return (parameters_to_vector(objective.parameters()) - before).detach()

    return objective, update, moved


@pytest.mark.parametrize("method", ["source-only+vat", "sdat+nvc"])
def test_a_step_in_fp16_is_the_step_in_fp32(method):
    exact, rough = (in_precision(method, precision)[2]() for precision in ("fp32", "fp16"))
    assert 0 < (exact - rough).norm() < 0.1 * exact.norm()


def test_an_overflow_in_fp16_skips_the_step_and_spoils_nothing():
    objective, update, moved = in_precision("sdat+nvc", "fp16")
    update.scaler.load_state_dict(update.scaler.state_dict() | {"scale": 2.0**40})
    assert not moved().any() and update.scaler.get_scale() == 2.0**39
    assert all(tensor.isfinite().all() for tensor in objective.state_dict().values())


def test_recomputation_looks_up_no_graph_after_ssrt_has_changed_the_batch_size(monkeypatch):
    calls = []

    def counting(graph, examples):
        compiled = torch._dynamo.lookup_backend("aot_eager")(graph, examples)  # It generates no code, which is slow.
        return lambda *inputs: calls.append(graph) or compiled(*inputs)

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=counting))
    settings = minute_settings()
    backbone = timm.create_model("vit_base_patch16_224", embed_dim=64, num_heads=1, depth=3, img_size=32, num_classes=0)
    encoder, images = Network(backbone, architecture(), settings.model, 4).encoder, torch.rand(4, 3, 32, 32)

    def gradient():
        tokens = encoder.advance(encoder.tokenise(images), 1)
        loss = encoder.finish(torch.cat([tokens, tokens[:2]]), 1)[:, 0].sum()
        return torch.autograd.grad(loss, backbone.blocks[0].mlp.fc1.weight)

    backbone.requires_grad_()
    plain, encoder.checkpointing = gradient(), True
    encoder.compile_blocks()
    torch.testing.assert_close(gradient(), plain)
    assert len(calls) == 2  # Once for each compiled block, and not again in the backward pass.
