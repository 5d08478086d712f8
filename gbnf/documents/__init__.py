"""Long documents: chunks in, merged records out."""
