"""How many steps a run takes, and when it says that it will end."""

from unittest import mock

import pytest

from retail_uda.config.settings import Settings
from retail_uda.training import length
from retail_uda.training.length import announce_end


@pytest.mark.parametrize(("work", "said"), [(60, "should end by"), (3600, "about 60.3 minutes in all")])
def test_a_run_says_at_once_when_it_will_end(work, said, caplog):
    caplog.set_level("INFO", "retail_uda")
    announce_end(Settings(), 31, work)
    assert said in caplog.text


@pytest.mark.parametrize(
    ("minutes", "products", "step_seconds", "steps"),
    [(None, 31, 1, 393), (None, 320, 1, 1260), (None, 10_000, 1, 1500), (None, 31, 10, 48), (5, 31, 1, 60)],
)
def test_slow_labelling_costs_steps_only_when_minutes_are_given(minutes, products, step_seconds, steps, monkeypatch):
    monkeypatch.setattr(length, "Painter", mock.Mock())
    context = mock.Mock(ranks=1, on_gpu=False, on_main=lambda work: work())
    trainer = mock.Mock(settings=Settings(minutes=minutes), context=context, **{"data.products": range(products)})
    a_day_ago = length.time.monotonic() - 86_400
    assert length.steps_that_fit(trainer, a_day_ago, 0, step_seconds) == steps
