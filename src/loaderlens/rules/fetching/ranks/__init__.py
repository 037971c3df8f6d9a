"""What only the ranks of a job can show together: overlap, gaps and unequal batch counts."""
