"""A message's links by their host only. The rest may sign its reader in, or reset a password."""

import re
from html import escape
from html.parser import HTMLParser

from ledger.formats.urls import HIDDEN

_REST = r"""[^\s<>"\\]*[^\s<>"\\.,;:!)\]']"""
_LINK = re.compile(
    rf"""(?P<scheme>\b[a-z][a-z\d+.-]{{0,30}}://)(?:[^\s<>"\\/?\#]*@)?(?P<host>[\w.:\[\]%-]*)
         (?P<rest>[/?\#;]{_REST})?
       | (?<![\w@./-])(?P<bare>(?:[\w-]{{1,63}}\.){{1,10}}[a-z]{{2,24}}(?::\d+)?)
         (?:/|\?(?=\w+=)){_REST}""",
    re.IGNORECASE | re.VERBOSE,
)
_ADDRESSES = {"href", "src", "srcset", "action", "formaction", "background", "poster", "xlink:href"}
_HARMLESS = ("data:image/", "cid:")


def hosts_only(text: str) -> str:
    return _LINK.sub(_host, text)


def hosts_only_in_html(html: str) -> str:
    """Parsed, since an attribute may spell its link with entities or across lines."""
    rewriter = _Rewriter()
    rewriter.feed(html)
    rewriter.close()
    return "".join(rewriter.parts)


def _host(link: re.Match[str]) -> str:
    if link["bare"]:
        return f"{link['bare']}/{HIDDEN}"
    return f"{link['scheme']}{link['host']}{f'/{HIDDEN}' if link['rest'] else ''}"


def _address(value: str) -> str:
    whole = "".join(value.split())
    if whole.lower().startswith(_HARMLESS):
        return value
    return _host(link) if (link := _LINK.match(whole)) else HIDDEN


class _Rewriter(HTMLParser):
    """It drops comments, where mail for Outlook repeats its buttons."""

    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []

    def handle_decl(self, decl: str) -> None:
        self.parts.append("<!doctype html>")

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        shown = (
            (name, (_address if name in _ADDRESSES else hosts_only)(value or ""))
            for name, value in attrs
        )
        spelled = "".join(f' {escape(name)}="{escape(value)}"' for name, value in shown)
        self.parts.append(f"<{escape(tag)}{spelled}>")

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.handle_starttag(tag, attrs)

    def handle_endtag(self, tag: str) -> None:
        self.parts.append(f"</{escape(tag)}>")

    def handle_data(self, data: str) -> None:
        shown = hosts_only(data)
        self.parts.append(shown if self.cdata_elem else escape(shown, quote=False))
