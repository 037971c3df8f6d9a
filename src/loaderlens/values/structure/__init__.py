"""The structure and fingerprint of live samples."""
