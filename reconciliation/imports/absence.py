"""Judging a row that no line of the file names. The file may have had no way to show it."""

from ledger import replay_cover
from ledger.models import Channel, Intent
from reconciliation.comparisons.sends import Span
from reconciliation.files import exports
from reconciliation.imports import sent
from reconciliation.imports.index import Index
from reconciliation.imports.judging import Judged, Result
from reconciliation.imports.sent import Mail
from reconciliation.models import Finding
from reconciliation.models.evidence import Resemblance

# Any other channel, such as SMTP, may lead to anybody.
_HOSTED = {"mailgun", "postmark", *(export.provider for export in exports.EXPORTS)}


def wrong_record_type(export: exports.Export) -> str:
    return f"its lines are {export.label.split()[-1]}, and this row does not make one"


def wrong_provider(channel: Channel, export: exports.Export | None) -> str:
    if export and channel.provider in _HOSTED and channel.provider != export.provider:
        return f"it is {export.label}, and the channel sends through {channel.adapter.label}"
    return ""


def out_of_sight(intent: Intent, why: str) -> Result:
    note = f"The file could not have shown it: {why}."
    return Result(
        Judged.of(intent), Finding.INCONCLUSIVE, note, resemblance=Resemblance.OUT_OF_SIGHT
    )


class Absence:
    def __init__(self, index: Index, period: Span | None, *, has_times: bool) -> None:
        self._index, self._period, self._has_times = index, period, has_times
        # A footer or a total is nobody's mail.
        mails = [record for record in index.untagged if record.status or record.at]
        self._has_addresses = bool(mails) and all(record.addresses for record in mails)

    def judge(self, intent: Intent, mail: Mail | None) -> Result:
        # Only a mail's recipient is sure to have reached the provider as we know it.
        if not (self._index.would_name(intent) or (mail and self._has_addresses)):
            return out_of_sight(intent, "it has no id of ours, and nothing else to match on")
        if self._has_times and not self._period:
            return out_of_sight(intent, "none of its times can be read, so its period is unknown")
        for start, end in sent.spans(intent, replay_cover.doubtful_attempts(intent)):
            if self._period and not (self._period[0] <= start and end <= self._period[1]):
                return out_of_sight(intent, "the period of its lines does not cover the attempt")
        return Result(Judged.of(intent), Finding.NOTHING_FOUND, "It is not in the file.")
