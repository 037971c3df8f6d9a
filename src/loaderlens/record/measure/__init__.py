"""What is measured of samples and batches, one measurement to a file."""
