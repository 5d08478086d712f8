"""Converts safetensors checkpoints to GGUF, with numpy alone."""
