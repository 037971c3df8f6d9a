"""A failure's line beside the values that it read, as HTML and as text."""
