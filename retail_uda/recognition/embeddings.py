"""The embeddings of a shop's enrolled photos under one network, made once and kept in the shop's cache."""

import contextlib
import zlib

import numpy as np

from retail_uda.errors import PhotoError
from retail_uda.files import write_bytes
from retail_uda.photos.reading import Photo, read_photo
from retail_uda.recognition.enrolment import embed_enrolled
from retail_uda.recognition.runtime import Runtime
from retail_uda.shop.folder import Shop


class Embeddings:
    def __init__(self, runtime: Runtime, shop: Shop) -> None:
        self._runtime, self._shop = runtime, shop
        self._folder = shop.cache / runtime.info.network_id
        self.known: dict[str, np.ndarray] = {}
        self.unreadable: dict[str, str] = {}
        """Why, for each photo that has no embedding to fall back on."""

    def load(self, name: str) -> bool:
        """Take it from the cache, which is quick. A file that fails its checksum counts as missing."""
        if name not in self.known:
            with contextlib.suppress(OSError), open(f"{self._folder}/{name}.f32", "rb", buffering=0) as file:
                content = file.read()
                if len(content) > 4 and content[:4] == _checksum(content[4:]):
                    self.known[name] = np.frombuffer(content, "<f4", offset=4)
                    self.unreadable.pop(name, None)
        return name in self.known or name in self.unreadable

    def make(self, name: str) -> None:
        """From the shop's photo, which is slow."""
        try:
            self.keep(name, self.embed(self._shop.photo_path(name)))
        except PhotoError as error:
            self.unreadable[name] = str(error)

    def embed(self, photo: Photo) -> np.ndarray:
        return embed_enrolled(self._runtime, read_photo(photo)).astype("<f4")

    def keep(self, name: str, embedding: np.ndarray) -> None:
        self.known[name] = embedding
        self.unreadable.pop(name, None)
        with contextlib.suppress(OSError):  # A till may only be allowed to read the shop.
            write_bytes(self._folder / f"{name}.f32", _checksum(embedding.tobytes()) + embedding.tobytes())


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4, "little")
