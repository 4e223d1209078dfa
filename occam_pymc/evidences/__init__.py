"""`evidence` and its result."""
