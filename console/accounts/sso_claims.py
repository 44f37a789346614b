"""What an identity provider says of a person. Providers differ in where they say it."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from django.conf import settings

from ledger.errors import Forbidden


class Claims:
    def __init__(self, id_token: dict[str, Any], ask: Callable[[], dict[str, Any]]) -> None:
        """`ask` fetches userinfo, which is done only for what the ID token leaves out."""
        self.issuer, self.subject = str(id_token["iss"]), str(id_token["sub"])
        self._id_token, self._ask = id_token, ask

    @cached_property
    def _userinfo(self) -> dict[str, Any]:
        answer = self._ask()
        if answer and answer.get("sub") != self._id_token["sub"]:
            raise Forbidden("The identity provider did not confirm the sign-in.")
        return answer

    def verified_email(self) -> str:
        """An address and the word that it is verified must come in the same document."""
        source = self._id_token
        if _verdict(source) is None and self._userinfo.get("email"):
            source = self._userinfo
        email, verdict = source.get("email"), _verdict(source)
        if not isinstance(email, str) or not email.isascii() or not email.isprintable():
            return ""
        if verdict is None:
            # Entra ID names a guest's home in `idp`. Their address is that directory's word.
            is_guest = self._id_token.get("idp", self.issuer) != self.issuer
            domain = email.rpartition("@")[2].lower()
            verdict = domain in settings.OIDC.trusted_domains and not is_guest
        return email if verdict and self._can_vouch_for(email) else ""

    def _can_vouch_for(self, email: str) -> bool:
        """Google checks an outside address only once, and it may have changed hands since.

        It hosts the mailbox only for Gmail, and for a Workspace account, which has `hd`.
        """
        if self.issuer.removeprefix("https://") != "accounts.google.com":
            return True
        return bool(self._id_token.get("hd")) or email.lower().endswith("@gmail.com")

    def groups(self) -> set[str]:
        """Those that stand for roles here. Providers leave the claim out for a person in none."""
        name, mapped = settings.OIDC.groups_claim, settings.OIDC.roles_by_group
        if not mapped:
            return set()
        if name in (self._id_token.get("_claim_names") or {}):
            raise Forbidden(
                "You are in more groups than the identity provider will list. Ask an admin to "
                "have it send only those that are assigned to Onceward."
            )
        given = (self._id_token if name in self._id_token else self._userinfo).get(name)
        return {str(group) for group in (given if isinstance(given, list) else [given])} & {*mapped}


def _verdict(claims: dict[str, Any]) -> bool | None:
    """Entra ID's `xms_edov` says that the address's domain is verified. Some send text."""
    said = [claims.get(name) for name in ("email_verified", "xms_edov")]
    words = [str(each).lower() for each in said if each is not None]
    if not words or not claims.get("email"):
        return None
    return all(word in ("true", "1") for word in words)
