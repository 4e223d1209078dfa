"""Matplotlib figures. Every distinction is also made by shape or lightness, for greyscale."""
