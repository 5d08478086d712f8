"""Many sequences on one model: the engine, its scheduler and the KV cache."""
