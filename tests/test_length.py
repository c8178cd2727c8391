"""How many steps a run takes, and when it says that it will end."""

import pytest

from retail_uda.training.length import Allowance


@pytest.mark.parametrize(("labelling", "said"), [(60, "should end by"), (3207, "about 60.3 minutes in all")])
def test_a_run_says_at_once_when_it_will_end(labelling, said, caplog):
    caplog.set_level("INFO", "retail_uda")
    Allowance(None, 31, on_gpu=False).announce_end(1, labelling)
    assert said in caplog.text


@pytest.mark.parametrize(("steps", "said"), [(0, "about 1.0 minutes"), (6000, "about 101.0 minutes")])
def test_given_steps_decide_the_end_whatever_the_minutes(steps, said, caplog):
    caplog.set_level("INFO", "retail_uda")
    Allowance(30, 31, on_gpu=False, given_steps=steps).announce_end(1, 40)
    assert said in caplog.text


@pytest.mark.parametrize(
    ("minutes", "products", "step_seconds", "steps"),
    [(None, 31, 1, 393), (None, 320, 1, 1260), (None, 10_000, 1, 1500), (None, 31, 10, 48), (5, 31, 1, 60)],
)
def test_slow_labelling_costs_steps_only_when_minutes_are_given(minutes, products, step_seconds, steps):
    assert Allowance(minutes, products, on_gpu=False).steps(step_seconds, seconds_left=-86_400) == steps


@pytest.mark.parametrize(("minutes", "steps"), [(None, 393), (8, 4000)])
def test_a_fast_machine_fills_only_the_minutes_that_were_given(minutes, steps):
    assert Allowance(minutes, 31, on_gpu=False).steps(0.1, seconds_left=400) == steps
