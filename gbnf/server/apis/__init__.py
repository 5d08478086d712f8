"""A reader and a writer for each API."""
