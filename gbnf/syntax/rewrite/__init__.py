"""Rewrites grammars as people write them into grammars that a top-down matcher can run."""
