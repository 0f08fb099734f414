"""The method: tensors in, tensors out. B is the batch size, N the training-set size, K the class count."""
