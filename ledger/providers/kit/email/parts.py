"""The parts of a raw mail. The standard library reads them, and never writes them back."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from email import message_from_bytes
from email.message import Message
from email.policy import Compat32
from email.utils import collapse_rfc2231_value

from ledger.providers.kit.email import headers, words

MAX_DEPTH = 20


class _Unfolding(Compat32):
    """The newer policies raise on some malformed headers."""

    def header_fetch_parse(self, name: str, value: str) -> str:
        return headers.unfold(value.encode(errors="surrogateescape"))


class _Closed(Message):
    def get_content_maintype(self) -> str:
        """This keeps the parser out of an attached mail, whose bytes then stay exact."""
        maintype = super().get_content_maintype()
        return "application" if maintype == "message" else maintype


@dataclass(frozen=True)
class Part:
    media_type: str
    # The types of the multiparts around it, outermost first.
    within: tuple[str, ...] = ()
    data: bytes = field(default=b"", repr=False)
    parameters: dict[str, str] = field(default_factory=dict)
    filename: str = ""
    content_id: str = ""
    location: str = ""
    is_attached: bool = False
    # Neither text nor encoded, so that a line feed in it is not the end of a line.
    is_binary: bool = False
    is_damaged: bool = False

    def text(self) -> str:
        """Raises if the bytes are not in the charset that the part names."""
        charset = self.parameters.get("charset", "").lower()
        # Programs that name no charset mostly write UTF-8, of which ASCII is a part.
        text = self.data.decode("utf-8" if charset in ("", "us-ascii") else charset)
        return text.replace("\r\n", "\n")


@dataclass(frozen=True)
class Contents:
    text: Part | None
    html: Part | None
    others: list[Part]


def read(mail: bytes) -> Contents:
    """Never raises: what cannot be taken apart is one damaged part."""
    try:
        found = list(_leaves(message_from_bytes(mail, _Closed, policy=_Unfolding()), ()))
    except (RecursionError, ValueError, LookupError, TypeError):
        found = [Part("application/octet-stream", data=headers.split(mail)[1], is_damaged=True)]
    shown = [part for part in found if not (part.is_attached or part.filename)]
    text = next((part for part in shown if part.media_type == "text/plain"), None)
    html = next((part for part in shown if part.media_type == "text/html"), None)
    if text and html and "multipart/alternative" not in text.within:
        # After the HTML, and not instead of it, a text is an attachment that has no name.
        text = text if shown.index(text) < shown.index(html) else None
    return Contents(text, html, [part for part in found if part is not text and part is not html])


def _leaves(message: Message, within: tuple[str, ...]) -> Iterator[Part]:
    media_type = message.get_content_type()
    if len(within) > MAX_DEPTH:
        raise RecursionError
    if media_type.startswith("multipart/") and message.is_multipart():
        for part in message.get_payload():
            assert isinstance(part, Message)
            yield from _leaves(part, (*within, media_type))
        return
    data = message.get_payload(decode=True)
    encoding = message.get("Content-Transfer-Encoding", "7bit").lower()
    is_known = encoding in ("7bit", "8bit", "binary", "base64", "quoted-printable")
    given = (message.get_params() or [])[1:]
    yield Part(
        media_type,
        within,
        data if isinstance(data, bytes) else b"",
        {name.lower(): collapse_rfc2231_value(value) for name, value in given if name},
        filename=words.decode(message.get_filename() or ""),
        content_id=message.get("Content-ID", "").strip("<> "),
        location=message.get("Content-Location", ""),
        is_attached=message.get_content_disposition() == "attachment",
        is_binary=encoding == "binary" and not media_type.startswith(("text/", "message/")),
        is_damaged=bool(message.defects) or data is None or not is_known,
    )
