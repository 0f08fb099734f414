"""Whether a stored record still stands for its config: a key names the files that a run read, not their content."""

import functools
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from dss.config import WEB_SETS, Config
from dss.files import file_sha256
from dss.recipes import is_published_web_run
from dss.records import Record, Store


def refuse_outdated(configs: Iterable[Config], store: Store, data_dir: Path) -> None:
    """Files that this machine lacks, as when a cluster holds them, contradict no record."""
    stored = [(config, record) for config in configs if (record := store.find(config))]
    for record, cause in (*_other_weights(stored), *_other_data(stored, data_dir)):
        raise ValueError(
            f"{store.records / record.key}.json was trained on {cause}: "
            "choose another results_dir, or delete the records of such runs to train them again"
        )


def _other_weights(stored: list[tuple[Config, Record]]) -> Iterator[tuple[Record, str]]:
    digest = functools.cache(file_sha256)
    for config, record in stored:
        with suppress(FileNotFoundError):
            if config.weights and digest(config.weights) != record.data["weights_sha256"]:
                yield record, f"other weights than {config.weights} now holds"


def _other_data(stored: list[tuple[Config, Record]], data_dir: Path) -> Iterator[tuple[Record, str]]:
    # The other data sets are fixed, and the paper's web runs take only a whole set.
    stored = [each for each in stored if each[0].dataset in WEB_SETS and not is_published_web_run(each[0])]
    if not stored:
        return
    import torch  # other stored records need none

    from dss.data.catalog import Catalog

    catalog = Catalog(data_dir, torch.device("cpu"))
    for config, record in stored:
        with suppress(FileNotFoundError):
            if catalog.load(config).fingerprint != record.data["fingerprint"]:
                yield record, f"other images or labels than {data_dir} now holds"
