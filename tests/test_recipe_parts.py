"""Artwork matching, pseudo-labels and the presets."""

import numpy as np
import pytest
import torch

from retail_uda.calibration import readout as calibration
from retail_uda.cli.train import read_settings
from retail_uda.config.recipes import settings_for
from retail_uda.config.settings import Settings, flag
from retail_uda.labelling.artwork import match_artwork
from retail_uda.labelling.propagation import choose_labels, neighbour_graph, self_train
from retail_uda.photos.cache import build_cache
from retail_uda.photos.folders import PhotoSet, read_labelled, read_unlabelled
from retail_uda.photos.synthesis.strangers import non_product
from retail_uda.photos.training_data import TrainingData
from retail_uda.recognition import scoring
from tests.helpers import PRODUCTS, save


def test_artwork_is_found_in_the_right_product_and_not_in_clutter(shop, tmp_path):
    strangers = [save(non_product(224, np.random.default_rng(n)), tmp_path / f"{n}.jpg") for n in range(5)]
    crops = read_unlabelled(shop / "crops") + PhotoSet([str(path) for path in strangers])
    caches = [
        build_cache(photos, tmp_path / "cache") for photos in (read_labelled(shop / "catalogue"), PhotoSet(), crops)
    ]
    found = match_artwork(TrainingData(sorted(PRODUCTS), *caches, []), threads=2)
    truths = np.repeat([0, 1, 2, 3, -1], [10, 10, 10, 10, 5])
    assert (found >= 0).sum() >= 25
    assert (found == truths)[found >= 0].all()


def clusters(sizes, shift=0.0):
    labels = torch.repeat_interleave(torch.tensor(sizes))
    noise = torch.randn(len(labels), 16, generator=torch.Generator().manual_seed(len(labels)))
    centres = torch.randn(4, 16, generator=torch.Generator().manual_seed(0))
    return centres[labels] + 0.3 * noise + shift, labels


def test_neighbours_mend_a_stray_prediction_and_sure_labels_stand():
    features, labels = clusters([30, 30])
    probabilities = torch.eye(2)[labels]
    probabilities[3] = torch.tensor([0.3, 0.7])
    sure = torch.full((60,), -1).index_fill(0, torch.tensor([5]), 1)
    chosen = choose_labels(probabilities, neighbour_graph(features), sure, 1.0)
    assert (chosen[3], chosen[5]) == (0, 1)


def test_a_share_of_each_product_is_taken_and_doubtful_crops_are_not():
    features, labels = clusters([40, 10, 20])
    graph, unknown = neighbour_graph(features), torch.full((70,), -1)
    probabilities = torch.tensor([[1, 0, 0], [0, 1, 0], [0.3, 0.3, 0.4]])[labels]
    assert (choose_labels(probabilities, graph, unknown, 0.5, 0.6) + 1).bincount().tolist() == [43, 20, 5, 2]


def test_self_training_crosses_a_shift_without_forcing_balance():
    crops, truths = clusters([60, 12, 0, 12], shift=3.0)
    chosen = self_train(*clusters([8, 8, 8, 8]), crops, torch.full((84,), -1), rounds=4)
    assert (chosen >= 0).sum() > 70
    assert (chosen == truths)[chosen >= 0].float().mean() > 0.95


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ("office31 A:W sdat+nvc", {"backbone": "base", "batch_size": 96, "steps": 1800, "nvc.weight": 0.9}),
        ("office31 D:W sdat", {"steps": 540, "optimizer.lr": 0.007, "nvc.weight": 0, "sam.rho": 0.02}),
        ("office31 A:W ssrt", {"steps": 10_000, "batch_size": 32, "refinement.strength": 0.2, "domain.weight": 2}),
        ("officehome Ar:Cl ssrt+nvc", {"model.bottleneck": 2048, "views.resample": "bilinear", "nvc.weight": 0.5}),
        ("visda S:R sdat+nvc", {"views.kind": "centre-crop", "nvc.temperature": 0.1, "steps": 5000}),
        ("retail71 S:T sdat+rs", {"backbone": "tiny", "views.levels": ["O", "M"], "steps": 13_875}),
    ],
)
def test_the_papers_settings(asked, expected):
    found = settings_for(**dict(zip(("benchmark", "task", "method"), asked.split(), strict=True))).flat()
    assert {name: found[name] for name in expected} == expected


def test_the_command_line_beats_the_recipe_even_with_the_default_value():
    found = read_settings(["--method", "sdat+nvc", "--batch-size=16", "--mcc.weight", "0", "--refinement.no-safe"])
    assert (found.batch_size, found.terms, found.refinement.safe, found.optimizer.lr) == (
        16,
        ["domain", "nvc"],
        False,
        0.015,
    )
    assert not read_settings(["--warm-start.no-enabled"]).warm_start.enabled


def test_every_setting_is_a_flag(capsys):
    with pytest.raises(SystemExit):
        read_settings(["--help"])
    shown = capsys.readouterr().out
    assert [name for name in Settings().flat() if flag(name) not in shown] == []


@pytest.mark.parametrize("views", [60, 600])
def test_thresholds_accept_products_and_no_strangers(views):
    torch.manual_seed(0)
    labels = torch.arange(views) % 3
    similar, strangers = 0.7 * torch.eye(3)[labels] + 0.05 * torch.randn(views, 3), 0.1 * torch.randn(400, 3)
    found = calibration._thresholds(30, similar, (30 * similar).softmax(1), labels, *strangers.chunk(2))
    known, strange = (scoring.familiarity(torch, rows, rows, found) for rows in (similar, strangers))
    assert (known >= found.accept).float().mean() > 0.95 and strange.max() < found.accept
