import numpy as np
import pytest
import torch
from hypothesis import given, strategies
from torchvision.transforms import RandomResizedCrop
from torchvision.transforms.v2 import functional as reference

from retail_uda.training import views
from retail_uda.training.batches import shuffled_rows

IMAGES = torch.rand(4, 3, 32, 32, generator=torch.Generator().manual_seed(0))


def tiles_of(image):
    return [image[:, top : top + 8, left : left + 8] for top in range(0, 32, 8) for left in range(0, 32, 8)]


def test_shuffle_keeps_every_tile_and_differs_between_images():
    shuffled = views.shuffle_tiles(IMAGES[:1].expand(2, -1, -1, -1), 8, np.random.default_rng(0))
    assert sorted(tile.tolist() for tile in tiles_of(shuffled[0])) == sorted(
        tile.tolist() for tile in tiles_of(IMAGES[0])
    )
    assert not shuffled[0].equal(shuffled[1])


def test_rotate_turns_each_tile_in_place():
    turned = views.rotate_tiles(IMAGES, 8, np.random.default_rng(0))
    pairs = zip(tiles_of(IMAGES[0]), tiles_of(turned[0]), strict=True)
    assert {next(n for n in range(4) if old.rot90(n, (1, 2)).equal(new)) for old, new in pairs} == {0, 1, 2, 3}


def test_infill_overwrites_the_central_quarter_with_the_edges():
    filled = views.infill(IMAGES, 0.25)
    assert (filled != IMAGES).float().mean() == 0.25
    assert filled[..., 8:16, 8:24].equal(IMAGES[..., :8, 8:24])


@given(strategies.floats(-0.2, 0.2))
def test_hue_matches_torchvision(turns):
    torch.testing.assert_close(
        views.shift_hue(IMAGES, torch.tensor(turns)), reference.adjust_hue(IMAGES, turns), atol=1e-4, rtol=0
    )


def test_blur_matches_torchvision():
    sigmas = [0.1, 0.7, 1.3, 2.0]
    expected = torch.stack(
        [reference.gaussian_blur(image, 23, sigma) for image, sigma in zip(IMAGES, sigmas, strict=True)]
    )
    torch.testing.assert_close(views.gaussian_blur(IMAGES, torch.tensor(sigmas)), expected, atol=1e-5, rtol=0)


def test_crops_are_as_large_as_torchvisions_and_half_are_flipped():
    ramp = torch.linspace(0, 1, 64)
    image = torch.stack([ramp.expand(64, 64), ramp[:, None].expand(64, 64), torch.zeros(64, 64)])
    crops = views.random_resized_crop(image.expand(1500, -1, -1, -1), 64, np.random.default_rng(0), flip=True)
    widths, heights = crops[:, 0, 0, -1] - crops[:, 0, 0, 0], crops[:, 1, -1, 0] - crops[:, 1, 0, 0]
    torch.manual_seed(0)
    boxes = torch.tensor([RandomResizedCrop.get_params(image, (0.08, 1), (3 / 4, 4 / 3)) for _ in range(1500)])
    assert (widths.abs() * heights).mean() == pytest.approx(float((boxes[:, 2] * boxes[:, 3] / 64**2).mean()), abs=0.03)
    assert (widths < 0).float().mean() == pytest.approx(0.5, abs=0.05)


def test_positive_views_are_valid_images_of_which_a_fifth_are_grey():
    positives = views.positive_view(IMAGES.repeat(100, 1, 1, 1), np.random.default_rng(0))
    assert positives.min() >= 0 and positives.max() <= 1.001
    assert (positives.std(1).amax((1, 2)) < 1e-5).float().mean() == pytest.approx(0.2, abs=0.06)


@given(strategies.integers(1, 50), strategies.integers(1, 20))
def test_batches_are_full_and_an_epoch_repeats_no_photo(count, batch):
    rows = [shuffled_rows(0, "source", count, batch, step) for step in range(max(1, count // batch))]
    assert all(len(step) == batch for step in rows)
    assert len(set(np.concatenate(rows))) == min(count, batch * len(rows))
