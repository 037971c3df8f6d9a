"""Short readers of a failure's values. Each names one cause, or passes."""
