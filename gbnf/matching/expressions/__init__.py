"""Grammars and matcher states as expressions over bytes."""
