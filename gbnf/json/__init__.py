"""JSON text and values: scanning, pointers and equality."""
