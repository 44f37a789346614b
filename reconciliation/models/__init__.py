"""The tables of cases, evidence, decisions, incidents and plans. They hold no transition.

They may import `ledger`, and nothing else of `reconciliation`.
"""

from reconciliation.models.alert import Alert, Alerting, Page
from reconciliation.models.attachment import Attachment
from reconciliation.models.callback import Callback, PendingCallback
from reconciliation.models.case import Case, Cause, Rota
from reconciliation.models.decision import Action, Decision, Replacement, Status
from reconciliation.models.erasure import PendingErasure
from reconciliation.models.evidence import Evidence, Finding, Origin, Withdrawal
from reconciliation.models.failure import Failure, FailureRota
from reconciliation.models.imported import Import
from reconciliation.models.inbox import InboxByEmail, InboxEntry, UnmailedEntry
from reconciliation.models.incident import Incident, KeptTally
from reconciliation.models.look_up import LookUp, LookUpTurn
from reconciliation.models.notice import Nonce, Notice
from reconciliation.models.plan import SENDING_STEPS, Plan, PlanItem, Step

__all__ = [
    "SENDING_STEPS",
    "Action",
    "Alert",
    "Alerting",
    "Attachment",
    "Callback",
    "Case",
    "Cause",
    "Decision",
    "Evidence",
    "Failure",
    "FailureRota",
    "Finding",
    "Import",
    "InboxByEmail",
    "InboxEntry",
    "Incident",
    "KeptTally",
    "LookUp",
    "LookUpTurn",
    "Nonce",
    "Notice",
    "Origin",
    "Page",
    "PendingCallback",
    "PendingErasure",
    "Plan",
    "PlanItem",
    "Replacement",
    "Rota",
    "Status",
    "Step",
    "UnmailedEntry",
    "Withdrawal",
]
