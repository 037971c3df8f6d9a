"""`reproduce`: runs a posted question in a child process, and says what came of it."""
