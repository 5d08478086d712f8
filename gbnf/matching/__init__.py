"""From a syntax tree and a vocabulary to allowed tokens, forced text and endings."""
