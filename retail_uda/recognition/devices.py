"""The devices that a model file can run on, and why one of them does not work."""

import contextlib
import ctypes
import io
import sys
from functools import cache
from importlib import import_module
from typing import Any, Literal

import onnxruntime

Gpu = Literal["cuda", "tensorrt"]
Device = Literal["auto", "cpu", "cuda", "tensorrt"]

CPU, CUDA, TENSORRT = "CPUExecutionProvider", "CUDAExecutionProvider", "TensorrtExecutionProvider"
PROVIDERS = {"cuda": CUDA, "tensorrt": TENSORRT}
TITLES = {"cuda": "CUDA", "tensorrt": "TensorRT"}
# What onnxruntime's wheels are built for, as the driver counts it.
_CUDA_13 = 13_000
_NO_DEVICE = 100
_PRODUCTS = ("MatMul", "Gemm", "Conv", "Attention")


class GpuError(Exception):
    """Why a GPU cannot run a model, as the end of a sentence."""


class NoGpuError(GpuError):
    """The machine has none, which is no fault."""


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:400].rstrip(".")


def cuda_provider(number: int = 0) -> tuple[str, dict[str, str]]:
    # By default cuDNN would time every algorithm whenever a batch has a new size.
    return CUDA, {"cudnn_conv_algo_search": "HEURISTIC", "device_id": str(number)}


def open_on_gpu(
    source: Any, options: onnxruntime.SessionOptions, gpu: Gpu, providers: list[Any]
) -> onnxruntime.InferenceSession:
    """onnxruntime lists a provider, and even accepts it, where it cannot run. This session really uses it."""
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    # A GPU multiplies floats, so int8 weights are widened once and not in every call.
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    _load_libraries(gpu)
    session = onnxruntime.InferenceSession(source, options, providers, enable_fallback=0)
    if PROVIDERS[gpu] not in session.get_providers():
        raise GpuError(f"its libraries did not load. Install them with: pip install 'retail-uda[{gpu}]'")
    for part in session.get_provider_graph_assignment_info():
        products = [node.op_type for node in part.get_nodes() if any(name in node.op_type for name in _PRODUCTS)]
        if products and part.ep_name != PROVIDERS[gpu]:
            raise GpuError(f"it has no kernel for this file's {products[0]}. Export the run again with this release")
    return session


def require_gpu(gpu: Gpu) -> None:
    try:
        driver = _driver()
    except OSError:
        raise NoGpuError("there is no NVIDIA driver") from None
    if (status := driver.cuInit(0)) == _NO_DEVICE:
        raise NoGpuError("the NVIDIA driver finds no GPU")
    if status:
        raise GpuError(f"the NVIDIA driver did not start (error {status}). See what `nvidia-smi` says")
    driver.cuDriverGetVersion(ctypes.pointer(version := ctypes.c_int()))
    if version.value < _CUDA_13:
        supported = f"{version.value // 1000}.{version.value % 1000 // 10}"
        raise GpuError(f"the NVIDIA driver is for CUDA {supported}. CUDA 13 needs a driver of version 580 or later")
    if PROVIDERS[gpu] not in onnxruntime.get_available_providers():
        raise GpuError("this onnxruntime was built without it. Uninstall it, and install onnxruntime-gpu")


def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


@cache
def _load_libraries(gpu: Gpu) -> None:
    """Those that pip installed. The system's own are found without this."""
    with contextlib.redirect_stdout(io.StringIO()):  # It prints its failures among our results.
        onnxruntime.preload_dlls()
    if gpu == "tensorrt":
        with contextlib.suppress(ImportError):
            import_module("tensorrt_libs")
