import os

import torch

# The problems here are tiny, and bit-identical comparisons between processes need equal thread counts.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)
# A very large value from the environment overflows in the model hub's client.
os.environ["HF_HUB_ETAG_TIMEOUT"] = "600"
