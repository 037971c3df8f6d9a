"""The files that a process writes during an epoch, and how they are read."""
