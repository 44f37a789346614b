"""The tables of cases, evidence, decisions, incidents and plans. They hold no transition.

They may import `ledger`, and nothing else of `reconciliation`.
"""

from reconciliation.models.alert import Alert, Alerting, PagerDutyAlert
from reconciliation.models.attachment import Attachment
from reconciliation.models.callback import Callback, PendingCallback
from reconciliation.models.case import Case, CaseKind, Cause, Rota
from reconciliation.models.decision import ANSWERS, SENDS, Action, Decision, Replacement, Status
from reconciliation.models.discrepancy import DailyComparison, Discrepancy, DiscrepancyKind, Listing
from reconciliation.models.erasure import PendingErasure
from reconciliation.models.evidence import Evidence, Finding, Origin, Withdrawal
from reconciliation.models.imported import Import
from reconciliation.models.inbox import InboxByEmail, InboxEntry, UnmailedEntry
from reconciliation.models.incident import Incident, KeptTally
from reconciliation.models.look_up import LookUp, LookUpTurn
from reconciliation.models.plan import SENDING_STEPS, Plan, PlanItem, PlanStep
from reconciliation.models.received_event import Nonce, ReceivedEvent

__all__ = [
    "ANSWERS",
    "SENDING_STEPS",
    "SENDS",
    "Action",
    "Alert",
    "Alerting",
    "Attachment",
    "Callback",
    "Case",
    "CaseKind",
    "Cause",
    "DailyComparison",
    "Decision",
    "Discrepancy",
    "DiscrepancyKind",
    "Evidence",
    "Finding",
    "Import",
    "InboxByEmail",
    "InboxEntry",
    "Incident",
    "KeptTally",
    "Listing",
    "LookUp",
    "LookUpTurn",
    "Nonce",
    "Origin",
    "PagerDutyAlert",
    "PendingCallback",
    "PendingErasure",
    "Plan",
    "PlanItem",
    "PlanStep",
    "ReceivedEvent",
    "Replacement",
    "Rota",
    "Status",
    "UnmailedEntry",
    "Withdrawal",
]
