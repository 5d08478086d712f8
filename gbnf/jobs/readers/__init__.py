"""Reads the rows of an input file."""
