"""Estimators, their recipes and splits, the model file and ONNX export."""
