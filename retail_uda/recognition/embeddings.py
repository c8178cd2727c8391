"""The embeddings of a shop's enrolled photos under one network, made once and kept in the shop's cache."""

import contextlib
import zlib
from pathlib import Path

import numpy as np

from retail_uda.errors import PhotoError
from retail_uda.files import write_bytes
from retail_uda.photos.reading import Photo, read_photo
from retail_uda.recognition.enrolment import (
    Shot,
    students_embedding,
    students_views,
    teachers_descriptor,
    teachers_views,
)
from retail_uda.recognition.runtime import Runtime
from retail_uda.shop.folder import Shop


class Embeddings:
    def __init__(self, runtime: Runtime, shop: Shop) -> None:
        self._runtime, self._shop = runtime, shop
        self._own, self._teachers = runtime.info.network_id, f"teacher-{runtime.info.teacher_id}"
        self.known: dict[Shot, np.ndarray] = {}
        self.unreadable: dict[str, str] = {}
        """Why, by the name of each photo that has no embedding to fall back on."""

    def load(self, shot: Shot) -> bool:
        """Take it from the cache, which is quick."""
        if shot not in self.known and (embedding := self._read(self._own, shot)) is not None:
            self.known[shot] = embedding
            self.unreadable.pop(shot.name, None)
        return shot in self.known or shot.name in self.unreadable

    def make(self, shot: Shot) -> None:
        """From the shop's photo, which is slow."""
        try:
            self.keep(shot, self.embed(shot, self._shop.photo_path(shot.name)))
        except PhotoError as error:
            self.unreadable[shot.name] = str(error)

    def embed(self, shot: Shot, photo: Photo) -> np.ndarray:
        picture, projection = read_photo(photo), self._runtime.info.teacher
        looks = [students_embedding(self._runtime, picture, students_views(shot))]
        if projection:
            if (descriptor := self._read(self._teachers, shot)) is None:
                descriptor = teachers_descriptor(self._runtime, picture, teachers_views(shot, self._runtime.info))
                self._write(self._teachers, shot, descriptor)
            looks.append(projection(descriptor))
        return np.concatenate(looks, dtype=np.float32)

    def keep(self, shot: Shot, embedding: np.ndarray) -> None:
        self.known[shot] = embedding
        self.unreadable.pop(shot.name, None)
        self._write(self._own, shot, embedding)

    def _read(self, folder: str, shot: Shot) -> np.ndarray | None:
        """A file that fails its checksum counts as missing."""
        with contextlib.suppress(OSError), open(self._file(folder, shot), "rb", buffering=0) as file:
            content = file.read()
            if len(content) > 4 and content[:4] == _checksum(content[4:]):
                return np.frombuffer(content, "<f4", offset=4)
        return None

    def _write(self, folder: str, shot: Shot, values: np.ndarray) -> None:
        content = values.astype("<f4").tobytes()
        with contextlib.suppress(OSError):  # A till may only be allowed to read the shop.
            write_bytes(Path(self._file(folder, shot)), _checksum(content) + content)

    def _file(self, folder: str, shot: Shot) -> str:
        views = f".{teachers_views(shot, self._runtime.info).scenes}-scenes" if shot.from_catalogue else ""
        return f"{self._shop.cache}/{folder}/{shot.name}{views}.f32"


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4, "little")
