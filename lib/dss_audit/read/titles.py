"""The titles that say what a column is for. Each role's patterns go from the surest to the least sure."""

import re

_IMAGE = "(image|img|file|photo|picture)"
PATH = ("path", f"({_IMAGE}|relative)?(file)?(path|name)s?|{_IMAGE}s?", f"{_IMAGE}?(id|idcode|file)")
LABEL = (
    "label",
    "(class)?labels?(name)?|class(es|name)?|category|target",
    "(class|label|category)(id|idx|index|name)|(?!pred(ict|label|class)).+(label|class)"
    "|categories|choice|diagnosis|dx|species|breed|tags?|groundtruth|y",
)
BOX = ("[xy](min|max)|bbox(es)?",)
BOX_SIDES = ("(bbox)?([xy][12]?|[xy]cent(er|re)|[wh]|width|height|left|top|right|bottom)",)  # if there are four
SPLIT = ("split", "set|subset|partition|is(val|valid|validation|test|holdout|train|training)(set|img|image)?")


def matching(titles: list[str], patterns: tuple[str, ...]) -> list[str]:
    """Those that fit the surest pattern that any fits."""
    plain = {title: re.sub(r"[\W_]", "", title.lower()) for title in titles}
    for pattern in patterns:
        if found := [title for title in titles if re.fullmatch(pattern, plain[title])]:
            return found
    return []
