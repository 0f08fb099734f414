"""Where a grid trains: in this process, in one process per local GPU, or on a Dask cluster."""

import hashlib
import os
import socket
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from dss.config import Config
from dss.data.catalog import Catalog
from dss.experiment.trainer import Trainer, families
from dss.files import folder_or_default
from dss.progress import progress_bar
from dss.records import Record, Store, record_key
from dss.train.accelerate import choose_device, describe_device

Folder = str | Path | None
_ONE_TASK_AT_A_TIME = threading.Lock()  # a worker's threads share torch's generators


def local_devices(name: str | None) -> list[torch.device]:
    """The named device, or else every GPU, or else the CPU."""
    device = choose_device(name)
    if device.type == "cuda" and ":" not in str(name):
        return [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
    return [device]


def portions(configs: Sequence[Config], at_least: int) -> list[list[Config]]:
    """Families that share a warm-up, the largest halved until every worker can have one."""
    groups = sorted(families(configs), key=len)
    while len(groups) < at_least and len(groups[-1]) > 1:
        largest = groups.pop()
        groups = sorted([*groups, largest[::2], largest[1::2]], key=len)
    return groups[::-1]


def train_locally(
    configs: Sequence[Config], store: Store, data_dir: Folder, devices: Sequence[torch.device], deadline: float
) -> None:
    groups = portions(configs, len(devices))
    if len(devices) == 1 or len(groups) == 1:
        _train_with_progress(configs, store, data_dir, devices[0], lambda: time.time() > deadline)
        return
    from joblib import Parallel, delayed  # its processes take selectors that a notebook defined

    shares: dict[int, list[Config]] = {number: [] for number in range(min(len(devices), len(groups)))}
    for group in groups:
        min(shares.values(), key=_epochs).extend(group)
    parent = os.getpid()

    def stop() -> bool:
        return time.time() > deadline or (os.name == "posix" and os.getppid() != parent)  # never outlive the caller

    Parallel(len(shares))(
        delayed(_train_with_progress)(share, store, data_dir, devices[number], stop) for number, share in shares.items()
    )


def _epochs(configs: Sequence[Config]) -> int:
    return sum(config.epochs for config in configs)


def _train_with_progress(
    configs: Sequence[Config], store: Store, data_dir: Folder, device: torch.device, stop: Callable[[], bool]
) -> None:
    with progress_bar(_epochs(configs), f"{len(configs)} runs on {describe_device(device)}") as bar:

        def advance(epochs: int, trained: bool) -> None:
            if trained:
                bar.update(epochs)
            else:  # resumed or shared epochs take no time, so they must not count towards the rate
                bar.total -= epochs

        _train(configs, store, data_dir, device, advance, stop)


def _train(
    configs: Sequence[Config],
    store: Store,
    data_dir: Folder,
    device: torch.device,
    advance: Callable[[int, bool], object],
    stop: Callable[[], bool],
) -> None:
    with torch.cuda.device(device.index if device.type == "cuda" else -1):
        Trainer(store, Catalog(folder_or_default(data_dir, "data"), device), advance, stop).train(configs)


def train_on_cluster(
    configs: Sequence[Config], store: Store, data_dir: Folder, device: str | None, deadline: float, scheduler: str
) -> None:
    try:
        from distributed import Client
    except ImportError:
        raise ImportError("scheduler needs Dask: in the checkout, run pip install '.[cluster]'") from None

    channel = "dss-" + hashlib.sha256(f"{socket.gethostname()}{store.records}".encode()).hexdigest()[:12]
    with Client(scheduler) as client, progress_bar(_epochs(configs), f"{len(configs)} runs on {scheduler}") as bar:
        client.subscribe_topic(channel, lambda event: bar.update(min(event[1], bar.total - bar.n)))
        tasks = [
            client.submit(_cluster_task, group, channel, data_dir, device, deadline, pure=False)
            for group in portions(configs, len(client.nthreads()))
        ]
        uplink, awaited = _Uplink(client, channel, store.records.parent), set(map(record_key, configs))
        while True:
            done = all(task.done() for task in tasks)
            for key in awaited & uplink.keys():
                store.write(client.get_dataset((channel, key)))
                awaited.remove(key)
            if done:
                break
            time.sleep(0.5)
        for key in set(map(record_key, configs)) - awaited:
            client.unpublish_dataset((channel, key))
        client.gather(tasks)  # raises what a worker met, now that all finished runs are stored


def _cluster_task(configs: list[Config], channel: str, data_dir: Folder, device: str | None, deadline: float) -> None:
    from distributed import get_client, get_worker

    worker = get_worker()
    # Beside the worker's own folder, which dies with it: a successor on this machine resumes from here.
    store = _Uplink(get_client(), channel, Path(worker.local_directory).parent / "dss")
    store.checkpoints.mkdir(parents=True, exist_ok=True)
    with _ONE_TASK_AT_A_TIME:
        if time.time() < deadline:
            _train(
                configs,
                store,
                data_dir,
                choose_device(device),
                advance=lambda epochs, trained: worker.log_event(channel, epochs),
                stop=lambda: time.time() > deadline,
            )


class _Uplink(Store):
    """Keeps each finished record on the scheduler, where it outlives its worker."""

    def __init__(self, client: Any, channel: str, folder: Path) -> None:
        super().__init__(folder)
        self.client, self.channel = client, channel

    def keys(self) -> set[str]:
        return {name[1] for name in self.client.list_datasets() if name[:1] == (self.channel,)}

    def read(self, key: str) -> Record | None:
        return self.client.get_dataset((self.channel, key), default=None)

    def write(self, record: Record) -> None:
        self.client.publish_dataset(record, name=(self.channel, record.key), override=True)
