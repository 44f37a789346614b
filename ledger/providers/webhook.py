"""Any JSON, signed as Standard Webhooks."""

import string
import time
from typing import ClassVar
from urllib.parse import quote

from pydantic import Field

from ledger.providers.kit.fields import Variable
from ledger.providers.kit.generic_http.declared_proof import DeclaredProof
from ledger.providers.kit.generic_http.endpoint import Endpoint
from ledger.providers.kit.provider import Call
from ledger.providers.kit.signatures import standard_webhooks

_SAFE_IN_A_HEADER = string.punctuation.replace("%", "") + " "


class Webhook(DeclaredProof, Endpoint):
    label: ClassVar[str] = "Webhook"

    secret_env: Variable = Field(description="Holds the signing secret: whsec_ and then base64.")

    def request_line(self, call: Call) -> tuple[str, dict[str, str]]:
        # Receivers reject an old timestamp, so each attempt is signed afresh under the same id.
        timestamp = str(int(time.time()))
        key = standard_webhooks.signing_key(self.secret_env)
        headers = {
            "webhook-id": call.provider_key,
            "webhook-timestamp": timestamp,
            "webhook-signature": standard_webhooks.signature(
                key, call.provider_key, timestamp, call.body
            ),
        }
        if call.reference:
            headers["Onceward-Reference"] = quote(call.reference, safe=_SAFE_IN_A_HEADER)
        return "POST", headers

    def secrets(self) -> list[str]:
        standard_webhooks.signing_key(self.secret_env)
        return super().secrets()


PROVIDER = Webhook
