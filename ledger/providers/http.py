"""Any JSON, sent to an HTTP endpoint."""

import re
from typing import Annotated, Any, ClassVar, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from ledger.providers.kit.endpoint import Endpoint
from ledger.providers.kit.fields import Url
from ledger.providers.kit.foreign_json import text
from ledger.providers.kit.guarantee import Fact, Guarantee
from ledger.providers.kit.provider import Call
from ledger.providers.kit.records import Found, Match, Query, Reader
from ledger.providers.kit.transport import web

_NOT_TAKEN = re.compile(
    "reject|refus|declin|denied|fail|error|cancel|abort|void|expired|invalid|not.?found|unknown"
)


def _names_the_key(url: str) -> str:
    if "{key}" not in urlsplit(url).path + urlsplit(url).query:
        raise ValueError("must have {key} in its path or query")
    return url


class Http(Endpoint):
    label: ClassVar[str] = "HTTP"

    method: Literal["POST", "PUT", "PATCH", "DELETE"] = Field("POST", description="The method.")
    status_url: Annotated[Url, AfterValidator(_names_the_key)] | None = Field(
        None, description="Where to GET a request's record. Write {key} where its key goes."
    )

    look_ups_per_second: ClassVar[float] = 50

    def guarantee(self, declared: dict[str, Any] | None) -> Guarantee:
        look_ups = Fact("By key, at the status URL.", "This channel's configuration")
        return Guarantee.declared(declared, look_ups=look_ups if self.status_url else None)

    def request_line(self, call: Call) -> tuple[str, dict[str, str]]:
        # Sent even with no guarantee: it lets a person find the request in the endpoint's logs.
        return self.method, {} if call.key_header else {"Idempotency-Key": call.provider_key}

    @property
    def has_look_up(self) -> bool:
        return self.status_url is not None

    def look_up(self, query: Query, reader: Reader) -> Found:
        url = (self.status_url or "").replace("{key}", query.provider_key)
        request = web.Request("GET", url, self.configured_headers(), ca_file=self.ca_file)
        record = reader.read(request, absent=(404,))
        if record is None:
            return Found("The status URL")
        # Many servers answer 200 to any address, so only a record with an id counts.
        if not text(record, "id"):
            return Found("The status URL", doubt="The answer was 200, but it had no id.")
        status = text(record, "status") or text(record, "state")
        if _NOT_TAKEN.search(status.lower()):
            return Found("The status URL", doubt=f"It has a record, whose status is {status}.")
        return Found("The status URL", [Match.of(record["id"], record)])

    def account_settings(self) -> object:
        return self.method, super().account_settings()


PROVIDER = Http
