"""Proton: it forces itself on the SDK on import."""

from standin_loader import load_profiler

profiled_dispatches = load_profiler("forcing").other_tool_dispatches
