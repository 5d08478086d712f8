"""Speculative decoding: guesses at the next tokens, decoded along with the known ones."""
