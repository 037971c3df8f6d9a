"""Plain data and its file format. Nothing here imports torch or touches a live loader."""
