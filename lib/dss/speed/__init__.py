"""The plain PyTorch baseline, and timing us against it. Only the speed notebook uses this."""
