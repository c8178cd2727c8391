"""Everything that needs a GPU, in one command. It downloads nothing."""

import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from safetensors.torch import save_file

from benchmarks import checkout, step_time
from benchmarks.common import run
from retail_uda import UserError
from retail_uda.demo.store import draw_store
from retail_uda.models.pretrained import find_architecture


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("Error: This needs a CUDA device, and torch finds none.")
    print(torch.cuda.get_device_name(), flush=True)
    tests = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-m", "gpu", "--numprocesses", "logical", "--maxprocesses", "6"]
    )
    step_time.main(("tiny", "small", "base"), batch=96, steps=16, ways=("plain", "auto"))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        draw_store(folder, crops=16, tests=0)
        save_file(find_architecture("mobilenet").build(224).state_dict(), weights := folder / "student.safetensors")
        run(
            "train",
            "--source",
            folder / "catalogue",
            "--backbone",
            weights,
            "--teacher",
            "none",
            "--steps",
            0,
            "--out",
            folder / "run",
        )
        try:
            checkout.main(folder / "crops", [folder / "run" / "model.onnx"], device="cuda", batches=(1, 64))
        except UserError as error:
            print(f"ONNX on CUDA was not timed. {error}")
    sys.exit(tests.returncode)


if __name__ == "__main__":
    main()
