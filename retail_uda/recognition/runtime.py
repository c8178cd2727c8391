"""A model file, opened on a device that really works."""

import ctypes
import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import onnxruntime

from retail_uda.errors import UserError
from retail_uda.photos.reading import Pixels
from retail_uda.recognition.model_file import EMBEDDING, IMAGE, PROBABILITIES, SECOND_LOOK, ModelInfo

Device = Literal["auto", "cpu", "cuda"]

_CUDA = "CUDAExecutionProvider"
# A CPU is fastest while the activations fit its cache.
_AT_ONCE = {"cpu": 8, "cuda": 64}
log = logging.getLogger(__name__)


class Runtime:
    def __init__(self, path: Path, device: Device) -> None:
        if device not in ("auto", "cpu", "cuda"):
            raise UserError(f"The device is auto, cpu or cuda, not {device!r}.")
        if not path.is_file():
            hint = f" Did you mean '{path / 'model.onnx'}'?" if (path / "model.onnx").is_file() else ""
            raise UserError(f"There is no model file '{path}'.{hint}")
        self.path = path
        if device != "cpu":
            why_not = self._try_cuda()
            if not why_not:
                return
            if device == "cuda":
                raise UserError(f"CUDA does not work here: {why_not}. Use the device cpu or auto.")
        self._open("cpu")

    def student(self, squares: Sequence[Pixels]) -> tuple[np.ndarray, np.ndarray | None]:
        """Embeddings, and the head's probabilities where the model has them."""
        embeddings, *head = self.run(squares, [EMBEDDING, PROBABILITIES][: 1 + self.info.head])
        return embeddings, head[0] if head else None

    def teacher(self, squares: Sequence[Pixels]) -> np.ndarray:
        """Descriptors, which `ModelInfo.teacher` turns into embeddings."""
        return self.run(squares, [EMBEDDING], second_look=True)[0]

    def run(self, squares: Sequence[Pixels], outputs: list[str], second_look: bool = False) -> list[np.ndarray]:
        step = _AT_ONCE[self.device]
        look = {SECOND_LOOK: np.array(second_look)} if self.info.calibration.teacher else {}
        parts = [
            self._session.run(outputs, {IMAGE: np.stack(squares[at : at + step])} | look)
            for at in range(0, len(squares), step)
        ]
        return [np.concatenate(output) for output in zip(*parts, strict=True)]

    def _open(self, device: Literal["cpu", "cuda"]) -> None:
        providers = [_CUDA, "CPUExecutionProvider"] if device == "cuda" else ["CPUExecutionProvider"]
        try:
            self._session = onnxruntime.InferenceSession(
                self._source(), session_options(), providers, enable_fallback=0
            )
        except OSError:
            raise
        except Exception as error:  # onnxruntime's errors share no base class.
            raise UserError(
                f"'{self.path}' cannot be opened as an ONNX model. It may be cut short or of another kind. "
                f"({str(error).splitlines()[0][:200]})"
            ) from None
        self.info = self._read_info()
        self.device = device

    def _source(self) -> bytes | Path:
        """Bytes, so that a file cannot name other files to be read with it."""
        return self.path.read_bytes()

    def _read_info(self) -> ModelInfo:
        return ModelInfo.from_metadata(self._session.get_modelmeta().custom_metadata_map, self.path)

    def _try_cuda(self) -> str | None:
        """Open on CUDA, or say why not. onnxruntime lists it, and even accepts it, where it cannot run."""
        try:
            ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        except OSError:
            return "there is no NVIDIA driver"
        if _CUDA not in onnxruntime.get_available_providers():
            return "this onnxruntime was built without it"
        onnxruntime.preload_dlls()
        try:
            self._open("cuda")
            if _CUDA not in self._session.get_providers():
                return "its libraries did not load. Install retail-uda[cuda]"
            # Also the warm-up: the first call chooses kernels.
            self.student([np.zeros((self.info.student_side, self.info.student_side, 3), np.uint8)])
        except Exception as error:
            return str(error).splitlines()[0]
        return None


def session_options() -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # Failures are raised, and reported in our own words.
    threads = os.environ.get("OMP_NUM_THREADS", "")
    options.intra_op_num_threads = int(threads) if threads.isdecimal() else 0
    # Between calls, spinning threads would take the cores from whoever decodes the next photo.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options
