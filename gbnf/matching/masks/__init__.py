"""From a matcher state to the tokens that it allows."""
