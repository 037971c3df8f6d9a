"""Rules on an evaluation loader beside the loader that is trained on."""
