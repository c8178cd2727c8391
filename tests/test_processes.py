"""Real processes: kill -9, two ranks, and no network."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest
from safetensors.torch import load_file

from benchmarks.common import free_port
from tests.helpers import NO_ARTWORK, ROOT, assert_same_weights, command, flags, metrics_of, minute_settings

OFFLINE = {"PYTHONPATH": str(ROOT / "tests" / "offline")}


def wait_for_step(run, process, step):
    while not (run / "metrics.jsonl").exists() or (run / "metrics.jsonl").read_text().count("\n") < step:
        assert process.poll() is None
        time.sleep(0.01)


def test_kill_9_then_the_same_command_ends_with_the_same_weights_and_no_network(given, train, tmp_path):
    settings = {"steps": 20, "method": "sdat+nvc", "machine.log_every": 1, "machine.checkpoint_seconds": 0}
    settings |= NO_ARTWORK
    words = ["train", *flags(out=tmp_path / "killed", **given, **settings)]
    with subprocess.Popen([sys.executable, "-m", "retail_uda", *words]) as process:
        wait_for_step(tmp_path / "killed", process, 7)
        process.kill()
    done = command(*words, env=os.environ | OFFLINE)
    assert "Resuming at step" in done.stderr and "tried to connect" not in done.stderr
    assert done.stdout == f"{tmp_path / 'killed' / 'model.onnx'}\n"
    assert_same_weights(tmp_path / "killed", train(**settings))


def test_weights_that_cannot_be_downloaded_get_a_message(given, tmp_path):
    environment = (
        os.environ | OFFLINE | {"HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    )
    done = command(
        "train", *flags(**given | {"out": tmp_path / "run", "backbone": "tiny"}), check=False, env=environment
    )
    assert done.returncode == 1 and "give its path as --backbone" in done.stderr


@pytest.fixture(scope="module")
def two_ranks(given, shop, tmp_path_factory):
    """Each method on two processes, once unbroken and once interrupted."""
    out = tmp_path_factory.mktemp("ranks")
    shared = given | {"steps": 8, "test": shop / "test", "machine.log_every": 1, "machine.checkpoint_seconds": 0}
    jobs = {
        method: minute_settings(method=method, **shared, **NO_ARTWORK, **{"refinement.interval": 2}).flat()
        for method in ("sdat+nvc", "ssrt")
    }
    jobs["default"] = minute_settings(**shared).flat()
    (out / "jobs.json").write_text(json.dumps(jobs))
    launch = [
        "-m",
        "torch.distributed.run",
        "--nproc_per_node=2",
        "--master_addr=127.0.0.1",
        f"--master_port={free_port()}",
    ]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    with subprocess.Popen(
        [sys.executable, *launch, "-m", "tests.rank_worker", out], env=environment, cwd=ROOT, start_new_session=True
    ) as ranks:
        try:
            assert ranks.wait(300) == 0
        finally:
            if ranks.poll() is None:
                os.killpg(ranks.pid, signal.SIGTERM)
    return out


@pytest.mark.parametrize("method", ["sdat+nvc", "ssrt", "default"])
def test_two_ranks_see_different_photos_stay_alike_and_resume(two_ranks, method):
    first, second = (load_file(two_ranks / f"{method}-rank{rank}.safetensors") for rank in (0, 1))
    assert not first.pop("photos").equal(second.pop("photos"))
    assert all(first[name].equal(second[name]) for name in first)
    assert_same_weights(two_ranks / f"{method}-whole", two_ranks / f"{method}-broken")
    *steps, scores = metrics_of(two_ranks / f"{method}-broken")
    assert [entry["step"] for entry in steps] == list(range(1, 9))
    assert scores["test"]["images"] == 60
    if method == "ssrt":
        assert steps[-1]["restores"] >= 1
