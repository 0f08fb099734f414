"""Tables, figures and verdicts from records. Nothing here trains."""

from dss.report.claims import Claim, claims, ordering
from dss.report.results import Results, show
from dss.report.tables import table

__all__ = ["Claim", "Results", "claims", "ordering", "show", "table"]
