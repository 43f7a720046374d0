"""What runs on the device. Nothing here may need torch, scikit-learn or onnx."""
