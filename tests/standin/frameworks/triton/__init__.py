"""Triton: it loads nothing of ROCm on import."""
