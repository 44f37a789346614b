"""The manual's pages, and the examples in them."""

import re

from tests.support.processes import ROOT


def page(name):
    return (ROOT / "docs" / name).read_text()


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def manual_settings(channel):
    return blocks(page("django.md"), "python")[0].replace("account-mail", channel)
