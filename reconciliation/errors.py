"""Named refusals, beside those of `ledger.errors`. Each `code` is public."""

from ledger.errors import Conflict


class TooEarly(Conflict):
    code = "too_early"


class ProofRequired(Conflict):
    code = "proof_required"


class NotInDoubt(Conflict):
    code = "not_in_doubt"


class NotReopenable(Conflict):
    code = "not_reopenable"


class Expired(Conflict):
    code = "expired"


class NotAwaitingApproval(Conflict):
    code = "not_awaiting_approval"


class NoLookUp(Conflict):
    code = "no_look_up"


class NotReplaceable(Conflict):
    code = "not_replaceable"


class PlanMovedOn(Conflict):
    code = "plan_moved_on"


class AlreadyRequested(Conflict):
    code = "already_requested"


class NotFailed(Conflict):
    code = "not_failed"


class OwnerRequired(Conflict):
    code = "owner_required"


class Rejected(Conflict):
    code = "rejected"


class NotWithdrawable(Conflict):
    code = "not_withdrawable"


class NotSendable(Conflict):
    code = "not_sendable"
