"""Reports on grammars and schemas, as data."""
