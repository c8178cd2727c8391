"""A model file, opened on a device that really works."""

import hashlib
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
import onnxruntime

from retail_uda.errors import UserError
from retail_uda.photos.reading import Pixels
from retail_uda.recognition import devices
from retail_uda.recognition.devices import Device, Gpu, GpuError, NoGpuError, first_line
from retail_uda.recognition.model_file import EMBEDDING, IMAGE, PROBABILITIES, SECOND_LOOK, ModelInfo
from retail_uda.recognition.onnx_file import read_apart

# A CPU is fastest while the activations fit its cache.
_AT_ONCE_ON_CPU, _AT_ONCE_ON_GPU = 8, 64
_BATCH_ON_CPU = 32
log = logging.getLogger(__name__)


class Runtime:
    device: Literal["cpu", "cuda", "tensorrt"]

    def __init__(self, path: Path, device: Device) -> None:
        if device not in get_args(Device):
            raise UserError(f"The device is auto, cpu, cuda or tensorrt, not {device!r}.")
        if not path.is_file():
            hint = f" Did you mean '{path / 'model.onnx'}'?" if (path / "model.onnx").is_file() else ""
            raise UserError(f"There is no model file '{path}'.{hint}")
        self.path = path
        try:
            source, metadata = self._read(path)
            # The CPU comes first, so that a fault of the file is told from a fault of the GPU.
            on_cpu = onnxruntime.InferenceSession(source, session_options(), [devices.CPU], enable_fallback=0)
        except OSError:
            raise
        except Exception as error:
            raise UserError(
                f"'{path}' cannot be opened as an ONNX model. It may be cut short or of another kind. "
                f"({first_line(error)})"
            ) from None
        self._session, self.device = on_cpu, "cpu"
        self.info = self._info_from(metadata)
        if device == "cpu":
            return
        gpu: Gpu = "cuda" if device == "auto" else device
        try:
            self._move_to(gpu, source)
        except Exception as error:  # onnxruntime's errors share no base class.
            problem = f"{devices.TITLES[gpu]} does not work here: {first_line(error)}."
            if device != "auto":
                raise UserError(f"{problem} The device cpu needs no GPU.") from None
            log.log(logging.DEBUG if isinstance(error, NoGpuError) else logging.WARNING, "%s Using the CPU.", problem)
            self._session, self.device = on_cpu, "cpu"

    @property
    def batch(self) -> int:
        """How many photos to decode before they are scored together."""
        return _BATCH_ON_CPU if self.device == "cpu" else _AT_ONCE_ON_GPU

    def student(self, squares: Sequence[Pixels]) -> tuple[np.ndarray, np.ndarray | None]:
        """Embeddings, and the head's probabilities where the model has them."""
        embeddings, *head = self.run(squares, [EMBEDDING, PROBABILITIES][: 1 + self.info.head])
        return embeddings[:, : self.info.gallery.student_width], head[0] if head else None

    def teacher(self, squares: Sequence[Pixels]) -> np.ndarray:
        """Descriptors, which `ModelInfo.teacher` turns into embeddings."""
        assert self.info.teacher
        return self.run(squares, [EMBEDDING], second_look=True)[0][:, : len(self.info.teacher.centre)]

    def run(self, squares: Sequence[Pixels], outputs: list[str], second_look: bool = False) -> list[np.ndarray]:
        step, run = (_AT_ONCE_ON_CPU, self._session.run) if self.device == "cpu" else (_AT_ONCE_ON_GPU, self._run_bound)
        look = {SECOND_LOOK: np.array(second_look)} if self.info.calibration.teacher else {}
        parts = [run(outputs, {IMAGE: np.stack(squares[at : at + step])} | look) for at in range(0, len(squares), step)]
        return [np.concatenate(output) for output in zip(*parts, strict=True)]

    def _run_bound(self, outputs: list[str], inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
        """Bytes go to the GPU, and only these outputs come back. A binding for each call, since threads share this."""
        try:
            binding = self._session.io_binding()
            for name, values in inputs.items():
                binding.bind_cpu_input(name, values)
            for name in outputs:
                binding.bind_output(name, "cuda")
            self._session.run_with_iobinding(binding)
            return binding.copy_outputs_to_cpu()
        except Exception as error:
            raise OSError(f"the GPU failed with '{first_line(error)}'") from None

    def _move_to(self, gpu: Gpu, source: bytes | Path) -> None:
        providers: list[Any] = [devices.cuda_provider(), devices.CPU]
        if gpu == "tensorrt" and not self.info.provenance.get("portable"):
            raise GpuError(f"it cannot parse '{self.path}'. Export the run with --portable")
        devices.require_gpu(gpu)
        if gpu == "tensorrt":
            providers.insert(0, (devices.TENSORRT, self._engine_cache()))
            log.info("TensorRT takes minutes to build its engine for a new network, and then keeps it.")
        self._session, self.device = devices.open_on_gpu(source, session_options(), gpu, providers), gpu
        # Kernels are chosen, memory is taken and TensorRT's engine widened now, and not while a customer waits.
        for count in (1, _AT_ONCE_ON_GPU):
            self.student([np.zeros((self.info.student_side,) * 2 + (3,), np.uint8)] * count)
            if self.info.teacher:
                self.teacher([np.zeros((self.info.side, self.info.side, 3), np.uint8)] * count)

    def _engine_cache(self) -> dict[str, str]:
        """A folder for each network: onnxruntime names an engine without looking at the weights."""
        name = hashlib.sha256(f"{self.info.network_id} {self.info.teacher_id}".encode()).hexdigest()[:16]
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "retail-uda", "tensorrt", name)
        folder.mkdir(parents=True, exist_ok=True)
        return {"trt_engine_cache_enable": "True", "trt_engine_cache_path": str(folder)}

    def _read(self, path: Path) -> tuple[bytes | Path, dict[str, str]]:
        """The graph is bytes, so that a file cannot name other files to be read with it."""
        return read_apart(path)

    def _info_from(self, metadata: dict[str, str]) -> ModelInfo:
        return ModelInfo.from_metadata(metadata, self.path)


def session_options() -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # Failures are raised, and reported in our own words.
    threads = os.environ.get("OMP_NUM_THREADS", "")
    options.intra_op_num_threads = int(threads) if threads.isdecimal() else 0
    # Between calls, spinning threads would take the cores from whoever decodes the next photo.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options
