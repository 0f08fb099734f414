"""Your own images: a robust model and a ranked list of wrong labels. docs/own-data.md is the manual."""

from dss.own.model import Model, load
from dss.own.pipeline import Result, fit

__all__ = ["Model", "Result", "fit", "load"]
