"""The frozen teacher. It runs as the int8 graph that the till gets, so that both see a photo alike."""

import hashlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
from filelock import FileLock

from retail_uda.photos.reading import Pixels
from retail_uda.progress import progress_bar
from retail_uda.recognition.model_file import IMAGE
from retail_uda.recognition.runtime import session_options

_DIGEST_BYTES = 16


class Teacher:
    def __init__(self, graph: Path, keep_in: Path, earlier: Sequence[Path], threads: int) -> None:
        """Descriptors are costly, so they are kept in a folder, and also looked for in `earlier` ones."""
        content, options, self.threads = graph.read_bytes(), session_options(), threads
        options.intra_op_num_threads = 1  # A photo for each core is faster than all cores on one photo.
        self._session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        facts = self._session.get_modelmeta().custom_metadata_map
        self.side, self.parts = int(facts["side"]), tuple(map(int, facts["parts"].split()))
        self._record = np.dtype([("digest", f"V{_DIGEST_BYTES}"), ("descriptor", "<f2", sum(self.parts))])
        name = f"teacher-{hashlib.sha256(content).hexdigest()[:16]}.bin"
        self._file = keep_in / name
        self._kept = self._read(self._file)
        self._known = {digest: own for folder in earlier for digest, own in self._read(folder / name).items()}

    def descriptors(self, paint: Callable[[int], Pixels], count: int, about: str) -> np.ndarray:
        """Of the pictures `paint(0)` to `paint(count - 1)`, which are kept."""
        pool = ThreadPoolExecutor(self.threads)
        try:
            each = pool.map(lambda number: self.descriptor(paint(number)), range(count))
            found = list(progress_bar(each, desc=f"Teacher: {about}", total=count))
        finally:
            pool.shutdown(cancel_futures=True)  # Ctrl-C must not wait for the rest.
        return np.array(found, np.float32).reshape(count, sum(self.parts))

    def descriptor(self, pixels: Pixels) -> np.ndarray:
        digest = hashlib.sha256(pixels.tobytes()).digest()[:_DIGEST_BYTES]
        if digest not in self._kept:
            self._keep(digest, self._known[digest] if digest in self._known else self.glance([pixels])[0])
        return self._kept[digest]

    def glance(self, pictures: Sequence[Pixels]) -> np.ndarray:
        """Descriptors that are not kept."""
        with ThreadPoolExecutor(self.threads) as pool:
            return np.concatenate(list(pool.map(lambda one: self._session.run(None, {IMAGE: one[None]})[0], pictures)))

    def _read(self, file: Path) -> dict[bytes, np.ndarray]:
        records = np.fromfile(file, self._record) if file.exists() else np.zeros(0, self._record)
        return dict(zip(records["digest"].tolist(), records["descriptor"], strict=True))

    def _keep(self, digest: bytes, descriptor: np.ndarray) -> None:
        record = np.array([(digest, descriptor)], self._record)
        self._file.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self._file.with_suffix(".lock")), self._file.open("ab") as file:
            file.truncate(file.tell() - file.tell() % self._record.itemsize)  # What a crash cut short.
            file.write(record.tobytes())
        self._kept[digest] = record["descriptor"][0]
