import os
import sys
import time

import numpy as np

from dss_io import processes


def test_a_worker_that_caches_data_is_kept_for_the_next_task():
    def cache_and_work():
        sys.cached = np.ones(4 * 10**8, np.uint8)
        time.sleep(1.1)  # loky looks at a worker's memory once a second
        return os.getpid()

    with processes.started(1, 1) as pool:
        assert len({pool.executor.submit(task).result() for task in (os.getpid, cache_and_work, os.getpid)}) == 1
