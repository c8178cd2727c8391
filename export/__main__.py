"""`python -m export RUN --out FILE.onnx` is `retail-uda export RUN --out FILE.onnx`."""

import sys

from retail_uda.cli import main

main(["export", *sys.argv[1:]])
