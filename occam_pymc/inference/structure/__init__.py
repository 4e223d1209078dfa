"""What a density is made of: hubs, blocks and symmetries."""
