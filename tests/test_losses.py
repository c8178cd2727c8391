"""Losses and gradients against figures from the papers' own code."""

import json
from pathlib import Path

import pytest
import torch
from torch import nn

from retail_uda import losses
from retail_uda.models.heads import Output
from retail_uda.training.terms import DomainTerm
from retail_uda.training.terms.base import Step
from tests.helpers import minute_settings, network_for

VALUES = json.loads(Path(__file__).with_name("loss_values.json").read_text())


def leaves(case, *names):
    return [torch.tensor(case[name], requires_grad=True) for name in names]


def assert_agrees(case, loss, **inputs):
    loss.backward()
    assert loss.item() == pytest.approx(case["loss"], abs=1e-5)
    for name, tensor in inputs.items():
        torch.testing.assert_close(tensor.grad, torch.tensor(case[f"grad_{name}"]), atol=1e-5, rtol=0)


def test_mcc():
    case = VALUES["mcc"]
    [logits] = leaves(case, "logits")
    assert_agrees(case, losses.class_confusion(logits, case["temperature"]), logits=logits)


def test_nvc():
    case = VALUES["nvc"]
    anchor, positive, negative = leaves(case, "anchor", "positive", "negative")
    loss = losses.negative_view_contrast(anchor, positive, negative, case["temperature"])
    assert_agrees(case, loss, anchor=anchor, positive=positive, negative=negative)


@pytest.mark.parametrize("method", ["cdan", "cdan-e"])
def test_domain_term(method):
    case, settings = VALUES[method.replace("-", "_")], minute_settings(method=method)
    term = DomainTerm(settings, network_for(settings))
    term.discriminator = nn.Linear(12, 1, bias=False)
    term.discriminator.weight.data = torch.tensor([case["weights"]])
    outputs = {
        domain: Output(*leaves(case, f"{domain}_features", f"{domain}_logits")) for domain in ("source", "target")
    }
    loss = term(Step(500, 0, None, {}, None, None), outputs)
    assert_agrees(case, loss, source_features=outputs["source"].features, target_features=outputs["target"].features)
    assert outputs["source"].logits.grad is None


def test_cdan_projects_large_outer_products():
    settings = minute_settings(method="cdan")
    assert DomainTerm(settings, network_for(settings, 128)).discriminator[0][0].in_features == 32_768
    term = DomainTerm(settings, network_for(settings, 345))
    outputs = {domain: Output(torch.rand(3, 256), torch.rand(3, 345)) for domain in ("source", "target")}
    assert term.discriminator[0][0].in_features == 1024
    assert term(Step(5, 0, None, {}, None, None), outputs).isfinite()


def test_reversal_schedule():
    for step, coefficient in VALUES["reversal_coefficient_by_step"].items():
        assert losses.reversal_coefficient(int(step), 1) == pytest.approx(coefficient, abs=1e-8)


@pytest.mark.parametrize("teacher", ["clean", "perturbed"])
def test_self_refinement(teacher):
    case = VALUES[f"self_refinement_{teacher}_teaches"]
    clean, perturbed = leaves(case, "clean_logits", "perturbed_logits")
    pair = (clean, perturbed) if teacher == "clean" else (perturbed, clean)
    assert_agrees(case, losses.self_refinement(*pair, case["threshold"]), clean=clean, perturbed=perturbed)


def test_self_refinement_is_zero_without_a_confident_teacher():
    assert losses.self_refinement(torch.zeros(3, 5), torch.randn(3, 5), 0.4) == 0


def test_perturbation_moves_toward_the_reversed_batch_and_passes_gradients_straight():
    values = torch.tensor([[0.0], [10.0]], requires_grad=True)
    moved = losses.perturb(values, 0.3)
    moved[0].backward()
    assert moved.flatten().tolist() == [3, 7]
    assert values.grad.flatten().tolist() == [1, 0]


def test_classes_that_are_not_allowed_get_no_gradient():
    logits, labels = torch.randn(5, 4, requires_grad=True), torch.tensor([0, 1, 2, 0, 1])
    loss = losses.smoothed_cross_entropy(logits, labels, 0.1, torch.tensor([True, True, True, False])).mean()
    loss.backward()
    torch.testing.assert_close(loss, nn.functional.cross_entropy(logits[:, :3], labels, label_smoothing=0.1))
    assert not logits.grad[:, 3].any()
