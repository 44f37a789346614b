"""What `api`, `http` and `webhook` share: which replies and records are proof."""

import json
from decimal import Decimal
from typing import Annotated, Any, ClassVar
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from ledger.providers.kit.checks import Check
from ledger.providers.kit.fields import ONE_A_LINE, Url
from ledger.providers.kit.generic_http import conditions, reply_formats, reported_errors
from ledger.providers.kit.generic_http.conditions import Conditions, Pointer
from ledger.providers.kit.generic_http.endpoint import Remote
from ledger.providers.kit.guarantee import Fact, Guarantee
from ledger.providers.kit.provider import Call
from ledger.providers.kit.records import Found, Match, Query, Reader
from ledger.providers.kit.transport import redaction, web
from ledger.providers.kit.transport.deadline import Deadline
from ledger.providers.kit.verdict import Stage, Verdict

# Not `pending`, `queued` or `received`: some servers can still turn down what they call so.
ACCEPTED_STATUSES = frozenset(
    {
        "accepted",
        "captured",
        "complete",
        "completed",
        "confirmed",
        "created",
        "delivered",
        "done",
        "fulfilled",
        "ok",
        "paid",
        "processed",
        "sent",
        "settled",
        "succeeded",
        "success",
        "successful",
    }
)
_STATUSES = ("status", "state")
_SOURCE = "The status URL"


def _names_the_key(url: str) -> str:
    if "{key}" not in urlsplit(url).path + urlsplit(url).query:
        raise ValueError("must have {key} in its path or query")
    return url


def _word(word: str) -> str:
    if not (0 < len(word) <= 100 and word.isprintable() and word == word.strip()):
        raise ValueError("must be 1 to 100 characters on one line, with no space at either end")
    return word


class DeclaredProof(Remote):
    accepted_when: Conditions = Field(
        {},
        description="What a 2xx body holds if it was accepted. With no tests, any 2xx is accepted "
        "unless it reports an error.",
    )
    refused_when: Conditions = Field(
        {}, description="What it holds if it was not. A body that meets neither is unknown."
    )
    id_at: Pointer | None = Field(None, description="Where a reply has its id, if not at /id.")
    status_url: Annotated[Url, AfterValidator(_names_the_key)] | None = Field(
        None, description="Where to GET a request's record. Write {key} where its key goes."
    )
    accepted_statuses: list[Annotated[str, AfterValidator(_word)]] = Field(
        [],
        description="More words that, as a record's status, prove that it was accepted.",
        json_schema_extra=ONE_A_LINE,
    )

    look_ups_per_second: ClassVar[float] = 50

    def guarantee(self, declared: dict[str, Any] | None) -> Guarantee:
        look_ups = Fact("By key, at the status URL.", "This channel's configuration")
        return Guarantee.declared(declared, look_ups=look_ups if self.status_url else None)

    def check(self, deadline: Deadline) -> list[Check]:
        checks = super().check(deadline)
        if self.refused_when and not self.accepted_when:
            words = "refused_when is set without accepted_when, so every success will be unknown."
            checks.append(Check("warning", words))
        return checks

    @property
    def has_tests(self) -> bool:
        return bool(self.accepted_when or self.refused_when)

    def judge_success(self, response: web.Response, call: Call) -> Verdict:
        document = conditions.read(response.body)
        provider_id = self._id_in(document)
        if response.truncated and (self.has_tests or self.id_at or _may_say_more(response)):
            return response.unknown("with a body that was cut short").but(
                stage=Stage.AWAITING_REPLY
            )
        if self.has_tests:
            return self._judge_by_tests(response, document, provider_id)
        if place := reported_errors.find(response, call.body):
            doubt = f"reported an error in {place[:40]}"
        elif self.id_at and not provider_id:
            doubt = "has no id at id_at"
        else:
            return response.accepted(provider_id)
        error = f"The provider answered {response.status}, but its reply {doubt}."
        return response.unknown().but(error=error, provider_id=provider_id)

    def _judge_by_tests(self, response: web.Response, document: Any, provider_id: str) -> Verdict:
        if document is conditions.ABSENT:
            return response.unknown("with a body that cannot be read as JSON")
        says_yes = conditions.hold(self.accepted_when, document)
        says_no = conditions.hold(self.refused_when, document)
        if says_yes == says_no:
            which = "both accepted_when and" if says_yes else "neither accepted_when nor"
            doubt = response.unknown(f"with a body that meets {which} refused_when")
            return doubt.but(provider_id=provider_id)
        if says_no:
            return response.refused("and a body that meets refused_when")
        return response.accepted(provider_id)

    @property
    def has_look_up(self) -> bool:
        return self.status_url is not None

    def look_up(self, query: Query, reader: Reader) -> Found:
        return self._ask_status_url(query, reader, self.configured_headers())

    def _ask_status_url(self, query: Query, reader: Reader, headers: dict[str, str]) -> Found:
        url = (self.status_url or "").replace("{key}", query.provider_key)
        request = web.Request("GET", url, headers, ca_file=self.ca_file, proxy=self.proxy)
        record = reader.read(request, absent=(404,))
        if record is None:
            return Found(_SOURCE)
        # Many servers answer 200 to any address, so only a record with an id counts.
        if not (provider_id := self._id_in(record) or _as_id(record.get("id"))):
            return Found(_SOURCE, doubt="The answer was 200, but it had no id.")
        if doubt := self._doubt_about(record, query):
            return Found(_SOURCE, doubt=f"It has a record, {doubt}.")
        return Found(_SOURCE, [Match.of(provider_id, record)])

    def _doubt_about(self, record: dict[str, Any], query: Query) -> str:
        listed = ACCEPTED_STATUSES | {word.casefold() for word in self.accepted_statuses}
        for name, status in record.items():
            if name.lower() not in _STATUSES:
                continue
            if not (isinstance(status, str) and status.strip()):
                return f"whose {name} is not a word"
            if status.strip().casefold() not in listed:
                word = redaction.text(status, self.redactions())[:100]
                return f"whose {name} is {word}, and that is not among accepted_statuses"
        # A record need not have a reply's shape, so only the fields that it has can contradict.
        if conditions.hold(conditions.about(self.refused_when, record), record):
            return "which meets refused_when"
        expected = conditions.about(self.accepted_when, record)
        if expected and not conditions.hold(expected, record):
            return "which contradicts accepted_when"
        if conditions.hold(self.accepted_when, record):
            return ""
        rest = {name: value for name, value in record.items() if name.lower() not in _STATUSES}
        place = reported_errors.find(web.Response(200, {}, json.dumps(rest).encode()), query.body)
        return place and f"which reports an error in {place[:40]}"

    def _id_in(self, document: Any) -> str:
        return _as_id(conditions.at(document, self.id_at or "/id"))


def _may_say_more(cut: web.Response) -> bool:
    """Plain text reports an error in its first words, and a document may do so anywhere."""
    if cut.body.strip():
        return reply_formats.is_structured(cut.body)
    return any(kind in cut.headers.get("content-type", "") for kind in ("json", "xml"))


def _as_id(value: Any) -> str:
    return str(value) if type(value) in (str, int, Decimal) else ""
