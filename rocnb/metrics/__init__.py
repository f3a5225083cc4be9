"""Metric formulas and facts about AMD's GPUs, as data. Pass planning and analysis both read them."""
