"""From a finished run to one standalone ONNX file."""

from retail_uda.export.exporter import Precision, export

__all__ = ["Precision", "export"]
