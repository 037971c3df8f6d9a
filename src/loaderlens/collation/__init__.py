"""Live samples and their batch, turned into plain data. Light enough to run in a worker."""
