from reconciliation.models.case import Case, Rota
from reconciliation.models.decision import Action, Decision, Status
from reconciliation.models.evidence import Evidence, Finding, Origin
from reconciliation.models.incident import Incident
from reconciliation.models.look_up import LookUp, LookUpTurn
from reconciliation.models.notice import Nonce, Notice

__all__ = [
    "Action",
    "Case",
    "Decision",
    "Evidence",
    "Finding",
    "Incident",
    "LookUp",
    "LookUpTurn",
    "Nonce",
    "Notice",
    "Origin",
    "Rota",
    "Status",
]
