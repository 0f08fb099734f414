"""Networks: an encoder and a linear head."""
