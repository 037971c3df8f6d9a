"""The interactive explorer of one trace."""
