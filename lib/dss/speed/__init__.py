"""Benchmarks: the plain PyTorch baseline, and timing us against it. Training never imports this."""
