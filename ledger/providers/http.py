"""Any JSON, sent to an HTTP endpoint."""

from typing import Any, ClassVar, Literal

from pydantic import Field

from ledger.providers.kit.generic_http import routes
from ledger.providers.kit.generic_http.declared_proof import DeclaredProof
from ledger.providers.kit.generic_http.endpoint import Endpoint
from ledger.providers.kit.provider import Call, Likeness


class Http(DeclaredProof, Endpoint):
    label: ClassVar[str] = "HTTP"

    method: Literal["POST", "PUT", "PATCH", "DELETE"] = Field("POST", description="The method.")

    def payload_schema(self) -> dict[str, Any]:
        return {}

    def likeness(self, payload: Any) -> Likeness:
        return Likeness(is_idempotent=self.method in routes.IDEMPOTENT)

    def request_line(self, call: Call) -> tuple[str, dict[str, str]]:
        # Sent even with no guarantee: it lets a person find the request in the endpoint's logs.
        return self.method, {} if call.key_header else {"Idempotency-Key": call.provider_key}

    def account_settings(self) -> object:
        return self.method, super().account_settings()


PROVIDER = Http
