"""The frozen teacher. It runs as the int8 graph that the till gets, so that both see a photo alike."""

import hashlib
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from retail_uda.export.int8 import in_standard_operators
from retail_uda.labelling.descriptor_store import DescriptorStore, picture_digest
from retail_uda.photos.reading import Pixels
from retail_uda.progress import progress_bar
from retail_uda.recognition import devices
from retail_uda.recognition.model_file import IMAGE
from retail_uda.recognition.runtime import session_options

_AT_ONCE_ON_A_CORE, _AT_ONCE_ON_GPU = 8, 64
log = logging.getLogger(__name__)


class Teacher:
    def __init__(
        self, graph: Path, keep_in: Path, earlier: Sequence[Path], threads: int, gpu: int | None = None
    ) -> None:
        """Descriptors are kept in a folder, and also looked for in `earlier` ones. `gpu` is a CUDA device's number."""
        content, options, self.threads = graph.read_bytes(), session_options(), threads
        options.intra_op_num_threads = 1  # A photo for each core is faster than all cores on one photo.
        self._session = onnxruntime.InferenceSession(content, options, [devices.CPU])
        facts = self._session.get_modelmeta().custom_metadata_map
        self.side, self.parts = int(facts["side"]), tuple(map(int, facts["parts"].split()))
        self.on_gpu = gpu is not None and self._move_to(gpu, content)
        self.at_once = _AT_ONCE_ON_GPU if self.on_gpu else _AT_ONCE_ON_A_CORE * threads
        name = f"teacher-{hashlib.sha256(content).hexdigest()[:16]}.bin"
        self._kept, *self._earlier = (DescriptorStore(folder / name, sum(self.parts)) for folder in (keep_in, *earlier))

    def descriptors(
        self, paint: Callable[[int], Pixels], count: int, about: str, kept_as: type = np.float32
    ) -> np.ndarray:
        """Of the pictures `paint(0)` to `paint(count - 1)`. They are kept, in half precision."""
        found: np.ndarray = np.empty((count, sum(self.parts)), kept_as)
        with ThreadPoolExecutor(self.threads) as pool, progress_bar(desc=f"Teacher: {about}", total=count) as bar:
            for rows in batched(range(count), self.at_once, strict=False):
                found[list(rows)] = self.study(list(pool.map(paint, rows)))
                bar.update(len(rows))
        return found

    def study(self, pictures: Sequence[Pixels]) -> np.ndarray:
        """Descriptors that are kept."""
        digests = [picture_digest(picture) for picture in pictures]
        new = {digest: own for digest, own in zip(digests, pictures, strict=True) if digest not in self._kept}
        found = {digest: store[digest] for store in self._earlier for digest in new if digest in store}
        if unseen := [digest for digest in new if digest not in found]:
            found |= zip(unseen, self.glance([new[digest] for digest in unseen]), strict=True)
        if found:
            self._kept.add(list(found), list(found.values()))
        return np.array([self._kept[digest] for digest in digests], np.float32)

    def glance(self, pictures: Sequence[Pixels]) -> np.ndarray:
        """Descriptors that are not kept."""

        def run(some: Sequence[Pixels]) -> np.ndarray:
            return self._session.run(None, {IMAGE: np.stack(some)})[0]

        with ThreadPoolExecutor(1 if self.on_gpu else self.threads) as pool:
            batches = batched(pictures, _AT_ONCE_ON_GPU if self.on_gpu else 1, strict=False)
            return np.concatenate(list(pool.map(run, batches)))

    def _move_to(self, gpu: int, content: bytes) -> bool:
        try:
            devices.require_gpu("cuda")
            source = in_standard_operators(onnx.load_from_string(content)).SerializeToString()
            session = devices.open_on_gpu(source, session_options(), "cuda", [devices.cuda_provider(gpu), devices.CPU])
            session.run(None, {IMAGE: np.zeros((_AT_ONCE_ON_GPU, self.side, self.side, 3), np.uint8)})
        except Exception as error:  # onnxruntime's errors share no base class.
            log.warning("The teacher runs on the CPU, since CUDA does not work for it: %s.", devices.first_line(error))
            return False
        self._session = session
        return True
