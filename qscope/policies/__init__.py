"""Policies loaded from saves, users' files, ONNX models and Stable-Baselines3 models."""
