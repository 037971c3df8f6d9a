"""Words that rules and views share."""
