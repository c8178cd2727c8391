"""A checkout client on onnxruntime alone. Copy it into your own program."""

import base64
import json
from typing import NamedTuple

import numpy as np
import onnxruntime

SURE, BEYOND_DOUBT, SECONDED, GUESSED = 0.9, 0.99, 0.8, 9
TURNS = ((2, 4, 6), (1, 3, 5, 7))
"""In eighths of a turn."""
SLANT_ZOOM, LARGEST_SLANTED = 1.15, 448


class Look(NamedTuple):
    column: int
    nearest: int
    """The row of that product's nearest prototype."""
    probability: float
    familiarity: float
    trust: float


class Client:
    def __init__(self, path: str) -> None:
        self.session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        metadata = self.session.get_modelmeta().custom_metadata_map
        self.info = json.loads(metadata["retail_uda"])
        self.calibration = self.info["calibration"]
        if self.info["format"] not in (1, 2):
            raise ValueError(f"This client reads formats 1 and 2, and the model has format {self.info['format']}.")
        if self.info["format"] == 2:
            gallery = self.info["gallery"]
            self.owners, self.bars = np.array(gallery["owners"]), np.array(gallery["bars"])
            prototypes = _matrix(metadata["retail_uda.prototypes"], len(self.owners))
            self.is_group = np.array([bool(group) for group in gallery["groups"]])
            self.students, self.teachers = map(self._centred, np.hsplit(prototypes, [gallery["student_width"]]))
        if self.calibration.get("teacher"):
            projection = _matrix(metadata["retail_uda.teacher"], 1 + self.teachers.shape[1])
            self.centre, self.axes = projection[0], projection[1:]

    def classify(self, rgb: np.ndarray) -> tuple[str, float, str]:
        """The product, confidence and status of one uint8 crop of shape (height, width, 3)."""
        if self.info["format"] == 1:
            [probabilities], _, [familiarity] = self.session.run(None, {"image": rgb[None]})
            column, confidence = probabilities.argmax(), probabilities.max() * familiarity
        else:
            column, familiarity, confidence = self._score(rgb)
        product = self.info["products"][column]
        if familiarity < self.calibration["known"] or product in self.info["removed"]:
            return product, float(confidence), "unknown"
        return product, float(confidence), "accepted" if confidence >= self.calibration["accept"] else "unsure"

    def _score(self, rgb: np.ndarray) -> tuple[int, float, float]:
        first, look = self._first_look(rgb)
        as_given = rgb
        for tries in TURNS if self.calibration["turns"] else ():
            if look.probability * look.familiarity < SURE or self._needs_seconding(look):
                start = _slanted(as_given) if tries[0] % 2 else as_given
                pictures = [np.rot90(start, eighths // 2) for eighths in tries]
                each_way = [(rgb, first, look), *((picture, *self._first_look(picture)) for picture in pictures)]
                fits = np.array([similarities[self.owners >= 0].max() for _, similarities, _ in each_way])
                fits[0] += 0.05
                rgb, first, look = each_way[fits.argmax()]
        is_guess = self.bars[look.nearest] == GUESSED and self.is_group[look.nearest]
        settled = look.probability * look.familiarity >= SURE and (look.trust != 0.5 or is_guess)
        if self.calibration["teacher"] and not settled:
            look = self._second_look(rgb, first, look)
        elif self._needs_seconding(look):
            second = self._second_look(rgb, first, look)
            if second.column != look.column or second.probability * second.familiarity * second.trust < SECONDED:
                look = second
        trust = look.trust
        if self.info["colour"] and np.ptp(rgb, axis=2).max() <= 2:
            trust = 0.1
        return look.column, look.familiarity, look.probability * look.familiarity * trust

    def _needs_seconding(self, look: Look) -> bool:
        sureness = look.probability * look.familiarity
        return bool(self.calibration["teacher"] and look.trust == 1 and sureness < BEYOND_DOUBT)

    def _first_look(self, rgb: np.ndarray) -> tuple[np.ndarray, Look]:
        has_teacher = bool(self.calibration["teacher"])
        inputs = {"image": rgb[None]} | ({"second_look": np.array(False)} if has_teacher else {})
        [embedding], *head = self.session.run(None, inputs)
        first = self.students @ embedding[: self.students.shape[1]]  # A portable file pads it with zeros.
        judged = np.full_like(first, -1) if has_teacher else first
        return first, self._look(first, judged, self.calibration["student"], head)

    def _second_look(self, rgb: np.ndarray, first: np.ndarray, students: Look) -> Look:
        [[descriptor]] = self.session.run(None, {"image": rgb[None], "second_look": np.array(True)})
        embedding = _unit(self.axes @ (descriptor[: len(self.centre)] - self.centre))
        second, share = self.teachers @ embedding, self.calibration["teacher_share"]
        look = self._look(share * second + (1 - share) * first, second, self.calibration["teacher"], [])
        if look.column == students.column:
            return look._replace(familiarity=max(look.familiarity, min(students.familiarity, 0.5)))
        return look

    def _look(self, similarities: np.ndarray, judged: np.ndarray, curve: dict, head: list[np.ndarray]) -> Look:
        """`judged` are the similarities that must meet the bars."""
        powers = np.exp(self.calibration["scale"] * self._by_product(similarities))
        probabilities = head[0][0] if head and self.info["head"] else powers[:-1] / powers[:-1].sum()
        column, similar = int(probabilities.argmax()), self._by_product(similarities)[:-1]
        evidence = similar[column] + curve["lead"] * (similar[column] - np.delete(similar, column).max(initial=0))
        familiarity = (1 + np.tanh(curve["slope"] / 2 * (evidence - curve["midpoint"]))) / 2
        nearest = np.where(self.owners == column, similarities, -np.inf).argmax()
        trust = 1.0 if judged[nearest] >= self.bars[nearest] else 0.5
        if any(column in pair for pair in self.calibration["twins"]):
            trust = 0.2
        return Look(column, int(nearest), probabilities[column], familiarity * (1 - powers[-1] / powers.sum()), trust)

    def _centred(self, rows: np.ndarray) -> np.ndarray:
        """Each prototype but an enrolment's is drawn toward the centre of its product."""
        drawn = (self.owners >= 0) & np.isin(self.bars, (-1, 0, GUESSED))
        crops, photos = np.zeros((2, len(self.info["products"]), rows.shape[1]), np.float32)
        for sums, chosen in ((crops, drawn & self.is_group), (photos, drawn & ~self.is_group)):
            np.add.at(sums, self.owners[chosen], rows[chosen])
        centres = _unit(_unit(crops) + 0.75 * _unit(photos))
        centres[~crops.any(axis=1)] *= 1.35
        return rows + self.info["gallery"]["centring"] * drawn[:, None] * (centres[self.owners] - rows)

    def _by_product(self, similarities: np.ndarray) -> np.ndarray:
        """Each product's best, and last that of the prototypes that belong to none."""
        best = np.full(len(self.info["products"]) + 1, -1.0)
        np.maximum.at(best, self.owners, similarities)
        return best


def _slanted(rgb: np.ndarray) -> np.ndarray:
    """Turned by an eighth as if it were square, zoomed in, and mirrored into the corners."""
    size = np.array(rgb.shape[:2])[:, None, None]
    new_size = size.clip(max=LARGEST_SLANTED)
    down, across = (np.indices(new_size.ravel().tolist()) + 0.5) / new_size - 0.5
    shares = 0.5 + np.array([down + across, across - down]) * 0.5**0.5 / SLANT_ZOOM
    places = (shares * size - 0.5).astype(np.float32)
    # Lanczos's filter. A simpler one leaves a ripple, which makes a pack less familiar to the teacher.
    taps = np.floor(places) + np.arange(-2, 4, dtype=np.float32)[:, None, None, None]
    weights = np.sinc(taps - places) * np.sinc((taps - places) / 3)
    weights /= weights.sum(axis=0)
    rim = int(size.max()) // 8 + 4
    planes = np.pad(rgb.transpose(2, 0, 1), ((0, 0), (rim, rim), (rim, rim)), "symmetric")
    rows, columns = (taps + rim).astype(int).swapaxes(0, 1)
    turned = sum(
        planes.reshape(3, -1).take(rows[row] * planes.shape[2] + columns[column], axis=1)
        * (weights[row, 0] * weights[column, 1])
        for row, column in np.ndindex(6, 6)
    )
    return np.round(turned).clip(0, 255).astype(np.uint8).transpose(1, 2, 0)


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / (np.linalg.norm(rows, axis=-1, keepdims=True) + 1e-9)


def _matrix(text: str, rows: int) -> np.ndarray:
    return np.frombuffer(base64.b64decode(text), "<f2").astype(np.float32).reshape(rows, -1)
