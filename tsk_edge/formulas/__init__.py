"""Memberships, aggregations and links. Each is written once, over `Ops`, and so serves NumPy, torch, ONNX and C."""
