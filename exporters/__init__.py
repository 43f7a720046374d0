"""The emitters, which turn a rule base into ONNX or C. They check nothing and know nothing of torch."""
