"""A rule base as an ONNX file. model.py puts it together; plain.py serves every family, and fast/ some of them."""
