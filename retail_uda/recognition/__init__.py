"""The checkout's side: answers from a model file, on onnxruntime alone."""
