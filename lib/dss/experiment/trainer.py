"""Training configs on one device: warm-ups shared, runs side by side, each run claimed through a file lock."""

import gc
import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from filelock import BaseFileLock, FileLock, Timeout

from dss.config import OWN_BACKBONES, Config
from dss.data.catalog import Catalog
from dss.experiment.provenance import make_record
from dss.progress import say
from dss.recipes import is_published_web_run
from dss.records import Store, record_key
from dss.train.accelerate import Work, side_by_side
from dss.train.checkpoint import Checkpoint
from dss.train.run import Run, check

_MOST_LANES = 4  # four CIFAR runs fill an H100
_WORKING_BYTES = 3 * 2**30  # a PreActResNet-18's activations, graph and epoch of views, with room to spare


def families(configs: Sequence[Config]) -> list[list[Config]]:
    """Groups of configs that share their warm-up."""
    groups = defaultdict(list)
    for config in configs:
        groups[config.through_warmup()].append(config)
    return list(groups.values())


def plan_memory(groups: list[list[Config]], catalog: Catalog, free_bytes: float) -> tuple[list[list[Config]], int]:
    """The groups, split where their members would not fit together, and how many runs fit side by side."""

    def held(config: Config, epochs: int) -> int:
        benchmark = catalog.load(config)
        histories = config.ccs + (config.selector in ("ct", "dist+ct") or callable(config.selector))
        return config.networks * (4 * len(benchmark.train) * len(benchmark.classes) * (histories * epochs + 8) + 2**27)

    fitting, needs = [], []
    for group in groups:
        large = group[0].backbone not in OWN_BACKBONES  # of unknown appetite: run alone
        alone = large and catalog.device.type == "cuda"
        waiting = free_bytes if alone else max(held(config, config.warmup) for config in group)
        running = max(held(config, config.epochs) for config in group) + group[0].networks * _WORKING_BYTES
        size = min(len(group), 1 + int(max(0, free_bytes - running) // waiting))
        fitting += [group[start : start + size] for start in range(0, len(group), size)]
        needs.append(free_bytes if large else running + (size - 1) * waiting)
    return fitting, max(1, min(_MOST_LANES, int(free_bytes // max(needs))))


@dataclass(eq=False)
class _Job:
    run: Run
    checkpoint: Checkpoint
    lock: BaseFileLock


class Trainer:
    """`advance(epochs, trained)` hears of epochs that are done; `stop()` is asked after each."""

    def __init__(
        self, store: Store, catalog: Catalog, advance: Callable[[int, bool], object], stop: Callable[[], bool]
    ) -> None:
        self.store, self.catalog, self.advance, self.stop = store, catalog, advance, stop
        self._waiting: deque[list[Config]] = deque()
        self._forked: deque[_Job] = deque()
        self._elsewhere: list[Config] = []
        self._open: list[_Job] = []
        self._stopped = False

    def train(self, configs: Sequence[Config], lanes: int | None = None) -> None:
        """`lanes` runs advance side by side; by default as many as fit a GPU, and one on a CPU."""
        for config in configs:
            check(config, benchmark := self.catalog.load(config))
            if not benchmark.whole and is_published_web_run(config):
                raise ValueError(
                    f"the paper's protocol needs the whole of {config.dataset}: for a part, give overrides"
                )
        device, announced = self.catalog.device, False
        try:
            while configs and not self._stopped:
                free = 0.9 * torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else 12 * 2**30
                groups, fit = plan_memory(families(configs), self.catalog, free)
                self._waiting, self._elsewhere = deque(groups), []
                for _ in side_by_side(self._lane() for _ in range(lanes or (fit if device.type == "cuda" else 1))):
                    pass
                if configs := self._elsewhere:
                    if not announced:
                        say(f"Waiting for {len(configs)} runs that another process is training.")
                    time.sleep(0.5)
                    self._stopped, announced = self.stop(), True
            for job in self._open:
                job.checkpoint.save(job.run)
                job.checkpoint.wait()
        finally:
            for job in self._open:
                job.checkpoint.settle()
                job.lock.release()
            self._open.clear()
            self._forked.clear()

    def _lane(self) -> Work:
        while not self._stopped and (self._waiting or self._open):
            if self._forked:
                yield from self._train_together([self._forked.popleft()])
            elif self._waiting:
                yield from self._train_together([job for job in map(self._claim, self._waiting.popleft()) if job])
            else:
                yield True  # another lane's warm-up may yet fork

    def _train_together(self, jobs: list[_Job]) -> Work:
        """Train a lone run to its end, or several to the end of the warm-up that they share."""
        while jobs and not self._stopped:
            epoch = min(job.run.epoch for job in jobs)
            if len(jobs) > 1 and epoch >= jobs[0].run.config.warmup:
                self._forked.extend(jobs)
                return
            leader, *followers = level = [job for job in jobs if job.run.epoch == epoch]
            yield from leader.run.train_epoch()
            for job in followers:
                job.run.follow(leader.run)
            for job in level:
                self.advance(1, job is leader)
                if job.run.finished:
                    jobs.remove(job)
                    self._finish(job)
                else:
                    job.checkpoint.save_if_due(job.run, len(self._open))
            self._stopped = self.stop()

    def _claim(self, config: Config) -> _Job | None:
        key = record_key(config)
        lock = FileLock(self.store.checkpoints / f"{key}.lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            self._elsewhere.append(config)
            return None
        try:
            if self.store.read(key):  # another process finished it meanwhile
                self.advance(config.epochs, False)
                lock.release()
                return None
            if self.catalog.device.type == "cuda":  # finished runs' graphs and streams hold memory until now
                gc.collect()
                torch.cuda.empty_cache()
            run = Run(config, self.catalog.load(config), self.catalog.device)
            checkpoint = Checkpoint(self.store.checkpoints / key)
            checkpoint.restore(run)
        except BaseException:
            lock.release()
            raise
        self.advance(run.epoch, False)
        self._open.append(job := _Job(run, checkpoint, lock))
        return job

    def _finish(self, job: _Job) -> None:
        record = make_record(job.run)
        self.store.write(record)
        if job.run.diverged:
            say(f"{record.key} diverged in epoch {job.run.epoch + 1}; the other runs go on.")
            self.advance(job.run.config.epochs - job.run.epoch - 1, False)
        job.checkpoint.remove()
        job.lock.release()
        self._open.remove(job)
