"""What a value means, apart from its spelling. Knows nothing of tokens or models."""
