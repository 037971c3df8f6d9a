"""One sample's way through the dataset, as HTML and as text."""
