"""A page left open: its form keeps the values and hidden fields that it was drawn with."""

import html
import re
from html.parser import HTMLParser


def words(response):
    """A page's text as a person reads it."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", response.text)).split())


class _Forms(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.forms, self._open = [], None
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag == "form":
            self.forms.append({"action": given.get("action"), "fields": {}, "text": ""})
        elif tag in ("select", "textarea"):
            self._open = tag, given["name"]
            self.forms[-1]["fields"][given["name"]] = []
        elif tag == "option" and self._open:
            chosen = self.forms[-1]["fields"][self._open[1]]
            if "selected" in given or not chosen:
                chosen[:] = [given["value"]]
        elif tag == "input" and "name" in given and "disabled" not in given:
            is_ticked = given.get("type") in ("checkbox", "radio")
            if "checked" in given or not is_ticked:
                value = given.get("value", "on" if is_ticked else "")
                self.forms[-1]["fields"].setdefault(given["name"], []).append(value)

    def handle_endtag(self, tag):
        if tag in ("select", "textarea"):
            self._open = None

    def handle_data(self, data):
        if self._open and self._open[0] == "textarea":
            self.forms[-1]["fields"][self._open[1]] = [data.removeprefix("\n")]
        elif self.forms:
            self.forms[-1]["text"] += data


class Tab:
    def __init__(self, person, path, button="", response=None):
        """`button` picks the form by some of its words. Without it, the last one that posts."""
        self.person, self.path = person, path
        self.page = response or person.browser.get(path)
        forms = [form for form in _Forms(self.page.text).forms if "form_id" in form["fields"]]
        form = [form for form in forms if button in " ".join(form["text"].split())][-1]
        self.action, self.fields = form["action"] or path, form["fields"]

    def submit(self, **typed):
        sent = {name: value for name, value in (self.fields | typed).items() if value is not None}
        return self.person.browser.post(self.action, sent)

    def after(self, response, button=""):
        """The same tab, showing the answer to its form."""
        return Tab(self.person, self.path, button, response)
