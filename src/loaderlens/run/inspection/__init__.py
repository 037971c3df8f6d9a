"""Follows one fetch through the user's lines and transforms. `inspector.py` is the way in."""
