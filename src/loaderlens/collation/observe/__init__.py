"""What live values show of a batch, while its samples are at hand."""
