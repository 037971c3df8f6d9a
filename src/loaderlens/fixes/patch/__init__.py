"""Turns an `Edit` into a change to the text of the user's own files and cells."""
