"""Reads a JSON Schema of any dialect into terms."""
