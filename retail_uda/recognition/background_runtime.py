"""Opening a model beside the one that serves, without holding up its answers.

Handing onnxruntime a large graph's bytes and parsing the metadata each keep every other thread waiting
for 50 to 100 ms. So this module, run as a child process, takes the metadata out, and onnxruntime reads the rest itself.
"""

import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from retail_uda.errors import UserError
from retail_uda.recognition.model_file import ModelInfo
from retail_uda.recognition.onnx_file import read_apart
from retail_uda.recognition.runtime import Device, Runtime

LARGE_BYTES = 8_000_000


def open_in_background(path: Path, device: Device) -> Runtime:
    """A small file holds nobody up, and is not worth a process."""
    is_large = path.is_file() and path.stat().st_size > LARGE_BYTES
    return (_SplitRuntime if is_large else Runtime)(path, device)


class _SplitRuntime(Runtime):
    def __init__(self, path: Path, device: Device) -> None:
        # A graph that lies alone can name no other file to be read with it.
        with tempfile.TemporaryDirectory(prefix="retail-uda-") as folder:
            self._graph = Path(folder, "model.onnx")
            command = [sys.executable, "-P", "-m", __name__, str(path), str(self._graph)]
            environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
            with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as child:
                assert child.stdout
                try:
                    found = pickle.load(child.stdout)  # It reads 64 kB at a time, and other threads run in between.
                except EOFError, pickle.UnpicklingError:
                    found = f"The process that reads '{path}' was stopped. The machine may be out of memory."
            if isinstance(found, str):
                raise UserError(found)
            self.info: ModelInfo = found
            super().__init__(path, device)

    def _read(self, path: Path) -> tuple[Path, dict[str, str]]:
        return self._graph, {}

    def _info_from(self, metadata: dict[str, str]) -> ModelInfo:
        return self.info


def _split(path: Path, graph: Path) -> ModelInfo | str:
    """Write the graph, and return the metadata, or else what is wrong."""
    try:
        shutil.copyfile(path, graph)  # The file may be replaced again meanwhile.
        info = Runtime(graph, "cpu").info
        graph.write_bytes(read_apart(graph)[0])
    except (UserError, OSError) as error:
        return str(error).replace(str(graph), str(path))
    return info


if __name__ == "__main__":
    if sys.platform != "win32":
        os.nice(10)  # The teacher's look needs every core.
    pickle.dump(_split(*map(Path, sys.argv[1:])), sys.stdout.buffer, protocol=5)
