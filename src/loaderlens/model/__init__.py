"""Plain data, what can be counted and compared in it, and its file format.

Nothing here imports torch or touches a live loader.
"""
