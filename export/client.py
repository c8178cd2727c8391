"""A checkout client on onnxruntime alone. Copy it into your own program."""

import json

import numpy as np
import onnxruntime


class Client:
    def __init__(self, path: str) -> None:
        self.session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        self.info = json.loads(self.session.get_modelmeta().custom_metadata_map["retail_uda"])
        if self.info["format"] != 1:
            raise ValueError(f"This client reads format 1, and the model has format {self.info['format']}.")

    def classify(self, rgb: np.ndarray) -> tuple[str, float, str]:
        """The product, confidence and status of one uint8 crop of shape (height, width, 3)."""
        [probabilities], _, [familiarity] = self.session.run(None, {"image": rgb[None]})
        product, confidence = self.info["products"][probabilities.argmax()], float(probabilities.max() * familiarity)
        if familiarity < self.info["calibration"]["known"] or product in self.info["removed"]:
            return product, confidence, "unknown"
        return product, confidence, "accepted" if confidence >= self.info["calibration"]["accept"] else "unsure"
