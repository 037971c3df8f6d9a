"""`loop-error`: what the failing line, layer or loss wanted, beside what the batch held."""
