"""What the names of folders, files and columns say."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

_SPLITS = dict.fromkeys(["trainval", "training", "train"], "train")
_SPLITS |= dict.fromkeys(["testing", "test", "evaluation", "eval", "holdout", "heldout"], "test")
_SPLITS |= dict.fromkeys(["validation", "valid", "val", "dev"], "val")
_SPLIT_WORD = "|".join(_SPLITS)
_CONTAINER = "(?:jpeg)?images?|imgs?|pics|data(?:set)?|files"
_FILLER = f"{_CONTAINER}|photos|pictures|set|split|labels?|list|meta|annotations?|classes|public|private|final|of"
_SPLIT_NAME = re.compile(f"(?:{_FILLER})*({_SPLIT_WORD})(?:{_FILLER})*")
_SPLIT_IN = re.compile(f"(?<![a-z])({_SPLIT_WORD})(?![a-z])")
_PREDICTION = re.compile(
    f"({_FILLER}|to|for|single|new)*(preds?|predict(ions?|ed)?|infer(ence)?|unseen|outputs?|results)({_FILLER})*"
)
_LONGEST = 250  # of a quoted name: a cell may hold a whole document
_SHARD = re.compile(
    rf"(.*[\W_])?(part|shard|batch|chunk|fold(er)?|split|(sub)?set|upload|export|{_CONTAINER})[\W_]*(\d+|[\W_][a-z])\)?"
)


def letters(name: str) -> str:
    return re.sub(r"[\W\d_]", "", name.lower())


@functools.lru_cache(4096)
def split_of(name: str) -> str | None:
    """Of `Train`, `test_images` or `val2017`, but not of `test_tube`."""
    match = _SPLIT_NAME.fullmatch(letters(name))
    return _SPLITS[match[1]] if match else None


def splits_among(names: Iterable[str]) -> dict[str, str]:
    """Also of names that differ only in a split's word, such as `seg_train` and `seg_test`."""
    found, families = {}, defaultdict[str, dict[str, str]](dict)
    for name in names:
        spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()
        if split := split_of(name):
            found[name] = split
        elif word := _SPLIT_IN.search(spaced):
            families[letters(spaced[: word.start()] + spaced[word.end() :])][name] = _SPLITS[word[1]]
    for family in families.values():
        if len(set(family.values())) > 1:
            found |= family
    # Beside train, trainval only repeats it.
    apart = {name: split for name, split in found.items() if "trainval" not in letters(name)}
    return apart if "train" in apart.values() else found


def split_in(name: str) -> str | None:
    """Of a name with one split among its words. Alone that says little: `test_tube`."""
    found = {_SPLITS[word] for word in _SPLIT_IN.findall(name.lower()) if word != "trainval"}
    return found.pop() if len(found) == 1 else None


def is_for_predictions(name: str) -> bool:
    """Such as `pred` or `inference_images`: images to try a model on, or what it made of them."""
    return bool(_PREDICTION.fullmatch(letters(name)))


def is_container(name: str) -> bool:
    """Whether it says no more than "the images"."""
    return bool(re.fullmatch(f"(all|raw)?({_CONTAINER})", letters(name)))


def is_shard(name: str) -> bool:
    """Such as `part_2`, or a day."""
    return bool(_SHARD.fullmatch(name.lower()) or re.fullmatch(r"20\d\d[-_.]\d\d[-_.]\d\d", name))


def are_numbered(names: Sequence[str]) -> bool:
    """Such as `00017`, `disk3` or `100CANON`, or the start of a hash: they differ in nothing but a number."""
    if all(re.fullmatch("[0-9a-f]{1,2}", name.lower()) for name in names):
        return not "".join(names).isalpha()
    words = set(map(letters, names))
    return len(words) == 1 and not re.search("class|label|categor", words.pop())


def data_set_name(path: Path) -> str:
    """Its last part, after as many more as it takes to say something. The home folder is never named."""
    parts: list[str] = []
    for folder in path, *path.parents:
        if folder == Path.home() or not folder.name:
            break
        parts.insert(0, folder.name)
        if not re.fullmatch(f"({_FILLER}|{_SPLIT_WORD}|archive|corrected|all|raw)*", letters(folder.name)):
            break
    return "/".join(parts) or "images"


def some(names: Iterable[object], most: int = 8) -> str:
    texts = map(str, names)
    listed = [repr(text if len(text) <= _LONGEST else text[:_LONGEST] + "...") for text in texts]
    return ", ".join(listed[:most]) + (f" and {len(listed) - most:,} more" if len(listed) > most else "")
