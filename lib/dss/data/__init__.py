"""Data sets, label noise, splits and augmented batches."""
