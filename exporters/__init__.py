"""From a rule base to ONNX and to C, each checked against the source model."""
