"""Moved to rocnb.units."""

from rocnb.units import *  # noqa: F403
