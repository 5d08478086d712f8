"""What a completion returns."""
