"""Code that loaderlens writes or repairs."""
