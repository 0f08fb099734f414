"""Tables, figures and verdicts from records. Nothing here trains."""

from dss.report.claims import Claim, claims, gain, ordering
from dss.report.results import Results, show
from dss.report.tables import epoch_choice, table

__all__ = ["Claim", "Results", "claims", "epoch_choice", "gain", "ordering", "show", "table"]
