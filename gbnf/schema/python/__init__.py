"""Python types and functions to JSON Schema, and JSON back to instances."""
