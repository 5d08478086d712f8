"""Syntax trees prepared for the engines, composed with each other, or loaded by name."""
