"""A checkout client on onnxruntime alone. Copy it into your own program."""

import base64
import json

import numpy as np
import onnxruntime

SURE = 0.9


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
            prototypes = np.frombuffer(base64.b64decode(metadata["retail_uda.prototypes"]), "<f2").astype(np.float32)
            self.students, self.teachers = np.hsplit(
                prototypes.reshape(len(self.owners), -1), [gallery["student_width"]]
            )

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
        teacher = self.calibration["teacher"]
        inputs = {"image": rgb[None]} | ({"second_look": np.array(False)} if teacher else {})
        [embedding], *head = self.session.run(None, inputs)
        first = self.students @ embedding
        judged = np.full_like(first, -1) if teacher else first
        column, probability, familiarity, trust = self._look(first, first, judged, self.calibration["student"], head)
        if teacher and probability * familiarity * trust < SURE:
            [[embedding]] = self.session.run(None, inputs | {"second_look": np.array(True)})
            second, share = self.teachers @ embedding, self.calibration["teacher_share"]
            students_column, students_familiarity = column, min(familiarity, 0.5)
            joint = share * second + (1 - share) * first
            column, probability, familiarity, trust = self._look(joint, second, second, teacher, [])
            if column == students_column:
                familiarity = max(familiarity, students_familiarity)
        if self.info["colour"] and np.ptp(rgb, axis=2).max() <= 2:
            trust = 0.1
        return column, familiarity, probability * familiarity * trust

    def _look(
        self, ranked: np.ndarray, measured: np.ndarray, judged: np.ndarray, curve: dict, head: list[np.ndarray]
    ) -> tuple[int, float, float, float]:
        """The best column, its probability, the familiarity and the trust, from similarities to the prototypes."""
        powers = np.exp(self.calibration["scale"] * self._by_product(ranked))
        probabilities = head[0][0] if head and self.info["head"] else powers[:-1] / powers[:-1].sum()
        column, similar = int(probabilities.argmax()), self._by_product(measured)[:-1]
        evidence = similar[column] + curve["lead"] * (similar[column] - np.delete(similar, column).max(initial=0))
        familiarity = (1 + np.tanh(curve["slope"] / 2 * (evidence - curve["midpoint"]))) / 2
        nearest = np.where(self.owners == column, ranked, -np.inf).argmax()
        trust = 1.0 if judged[nearest] >= self.bars[nearest] else 0.5
        if any(column in pair for pair in self.calibration["twins"]):
            trust = 0.2
        return column, probabilities[column], familiarity * (1 - powers[-1] / powers.sum()), trust

    def _by_product(self, similarities: np.ndarray) -> np.ndarray:
        """Each product's best, and last that of the prototypes that belong to none."""
        best = np.full(len(self.info["products"]) + 1, -1.0)
        np.maximum.at(best, self.owners, similarities)
        return best
