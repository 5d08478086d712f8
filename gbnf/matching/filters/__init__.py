"""Conditions that a grammar cannot express, on marked regions of it: quotes, and distinct items."""
