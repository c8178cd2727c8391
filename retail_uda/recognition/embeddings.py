"""The embeddings of a shop's enrolled photos under one network, made once and kept in the shop's cache."""

import contextlib
import zlib

import numpy as np

from retail_uda.errors import PhotoError
from retail_uda.files import write_bytes
from retail_uda.photos.reading import Photo, read_photo
from retail_uda.recognition.enrolment import students_embedding, teachers_descriptor
from retail_uda.recognition.runtime import Runtime
from retail_uda.shop.folder import Shop


class Embeddings:
    def __init__(self, runtime: Runtime, shop: Shop) -> None:
        self._runtime, self._shop = runtime, shop
        self._own, self._teachers = runtime.info.network_id, f"teacher-{runtime.info.teacher_id}"
        self.known: dict[str, np.ndarray] = {}
        self.unreadable: dict[str, str] = {}
        """Why, for each photo that has no embedding to fall back on."""

    def load(self, name: str) -> bool:
        """Take it from the cache, which is quick."""
        if name not in self.known and (embedding := self._read(self._own, name)) is not None:
            self.known[name] = embedding
            self.unreadable.pop(name, None)
        return name in self.known or name in self.unreadable

    def make(self, name: str) -> None:
        """From the shop's photo, which is slow."""
        try:
            self.keep(name, self.embed(name, self._shop.photo_path(name)))
        except PhotoError as error:
            self.unreadable[name] = str(error)

    def embed(self, name: str, photo: Photo) -> np.ndarray:
        picture, projection = read_photo(photo), self._runtime.info.teacher
        looks = [students_embedding(self._runtime, picture)]
        if projection:
            if (descriptor := self._read(self._teachers, name)) is None:
                self._write(self._teachers, name, descriptor := teachers_descriptor(self._runtime, picture))
            looks.append(projection(descriptor))
        return np.concatenate(looks, dtype=np.float32)

    def keep(self, name: str, embedding: np.ndarray) -> None:
        self.known[name] = embedding
        self.unreadable.pop(name, None)
        self._write(self._own, name, embedding)

    def _read(self, folder: str, name: str) -> np.ndarray | None:
        """A file that fails its checksum counts as missing."""
        with contextlib.suppress(OSError), open(f"{self._shop.cache}/{folder}/{name}.f32", "rb", buffering=0) as file:
            content = file.read()
            if len(content) > 4 and content[:4] == _checksum(content[4:]):
                return np.frombuffer(content, "<f4", offset=4)
        return None

    def _write(self, folder: str, name: str, values: np.ndarray) -> None:
        content = values.astype("<f4").tobytes()
        with contextlib.suppress(OSError):  # A till may only be allowed to read the shop.
            write_bytes(self._shop.cache / folder / f"{name}.f32", _checksum(content) + content)


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4, "little")
