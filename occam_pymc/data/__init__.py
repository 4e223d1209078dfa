"""What a model explains: its observations, their expectations, and new ones."""
