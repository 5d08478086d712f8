"""Rules on marked regions of a grammar that no grammar can state."""
