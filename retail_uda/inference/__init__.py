"""The checkout's side: answers from a model file, on onnxruntime alone."""

from retail_uda.inference.answers import Candidate, Result
from retail_uda.inference.classifier import Classifier
from retail_uda.inference.evaluation import evaluate

__all__ = ["Candidate", "Classifier", "Result", "evaluate"]
