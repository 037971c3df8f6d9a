"""Each kind of finding, broken and fixed."""
