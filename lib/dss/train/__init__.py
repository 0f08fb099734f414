"""One learner, one epoch loop, and what makes it fast and resumable."""
