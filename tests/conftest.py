import os

import torch

# The problems here are tiny, and bit-identical comparisons between processes need equal thread counts.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)
# Some mirrors of the model hub advise a timeout of decades, which overflows in its client.
os.environ["HF_HUB_ETAG_TIMEOUT"] = "600"
