"""The papers' losses, as pure functions of tensors. Rows are samples."""

import math

import torch
from torch import Tensor
from torch.nn import functional


def certainty_weights(probabilities: Tensor) -> Tensor:
    """`1 + exp(-entropy)`, scaled to mean 1, without a gradient."""
    entropy = -(probabilities * (probabilities + 1e-5).log()).sum(1).detach()
    weights = 1 + (-entropy).exp()
    return weights / weights.mean()


def class_confusion(logits: Tensor, temperature: float) -> Tensor:
    """MCC (Jin et al., ECCV 2020): how much of each class's probability is shared with other classes."""
    probabilities = (logits / temperature).softmax(1)
    confusion = (certainty_weights(probabilities)[:, None] * probabilities).T @ probabilities
    # A class whose probability underflows in every sample would otherwise give 0 / 0.
    confusion = confusion / confusion.sum(1).clamp_min(1e-20)
    return (confusion.sum() - confusion.trace()) / len(confusion)


def negative_view_contrast(anchors: Tensor, positives: Tensor, negatives: Tensor, temperature: float) -> Tensor:
    """NVC (Jang et al., WACV 2024, equation 3, with the `-log` that the print lacks)."""
    anchors, positives, negatives = (functional.normalize(views) for views in (anchors, positives, negatives))
    similarities = torch.cat([(anchors * positives).sum(1, keepdim=True), anchors @ negatives.T], dim=1)
    return -(similarities / temperature).log_softmax(1)[:, 0].mean()


def reversal_coefficient(step: int, ceiling: float, rise: int = 1000) -> float:
    return ceiling * (2 / (1 + math.exp(-step / rise)) - 1)


def reverse_gradient(values: Tensor, coefficient: float) -> Tensor:
    """The same values, whose gradient is multiplied by `-coefficient` (Ganin and Lempitsky, ICML 2015)."""
    return values.detach() - coefficient * (values - values.detach())


def conditioned(features: Tensor, probabilities: Tensor) -> Tensor:
    """CDAN's outer product (Long et al., NeurIPS 2018), flattened class by class."""
    return (probabilities.detach()[:, :, None] * features[:, None, :]).flatten(1)


def domain_loss(logits: Tensor, sources: int, weights: Tensor | None = None) -> Tensor:
    """The discriminator's cross-entropy. The first `sources` samples are domain 1."""
    is_source = (torch.arange(len(logits), device=logits.device) < sources).to(logits.dtype)
    return functional.binary_cross_entropy_with_logits(logits, is_source, weights)


def divergence(teacher_logits: Tensor, student_logits: Tensor) -> Tensor:
    """KL(teacher || student) for each sample."""
    teacher = teacher_logits.log_softmax(1)
    return (teacher.exp() * (teacher - student_logits.log_softmax(1))).sum(1)


def self_refinement(teacher_logits: Tensor, student_logits: Tensor, threshold: float) -> Tensor:
    """SSRT (Sun et al., CVPR 2022): the mean divergence where the teacher is confident. Both sides learn."""
    confident = teacher_logits.softmax(1).amax(1) > threshold
    return (divergence(teacher_logits, student_logits) * confident).sum() / confident.sum().clamp_min(1)


def perturb(values: Tensor, strength: float | Tensor) -> Tensor:
    """SSRT's offset: move each sample toward its partner in the reversed batch."""
    return values + strength * (values.flip(0) - values).detach()


def smoothed_cross_entropy(logits: Tensor, labels: Tensor, smoothing: float, allowed: Tensor) -> Tensor:
    """Each sample's cross-entropy among the `allowed` classes. The others get no gradient."""
    log_probabilities = logits.masked_fill(~allowed, -1e4).log_softmax(1)
    spread = (log_probabilities * allowed).sum(1) / allowed.sum(-1)
    return (1 - smoothing) * functional.nll_loss(log_probabilities, labels, reduction="none") - smoothing * spread
