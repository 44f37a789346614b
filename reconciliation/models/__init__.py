from reconciliation.models.case import Case, Rota
from reconciliation.models.decision import Action, Decision, Status
from reconciliation.models.evidence import Evidence, Finding, Origin
from reconciliation.models.incident import Incident

__all__ = [
    "Action",
    "Case",
    "Decision",
    "Evidence",
    "Finding",
    "Incident",
    "Origin",
    "Rota",
    "Status",
]
