"""Finds ROCm, runs a capture and turns its spool into tables."""
