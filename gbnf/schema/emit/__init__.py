"""Writes normal forms as grammar rules, in some spelling of values."""
