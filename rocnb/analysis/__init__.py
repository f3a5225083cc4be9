"""Pure functions from tables to DataFrames."""
