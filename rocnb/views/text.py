"""A profile as plain text."""

from rocnb.tables import Tables


def summary(tables: Tables) -> str:
    return f"{tables.rows('dispatches')} kernels"
