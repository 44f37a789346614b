"""A provider's export whose period covers a test's attempts."""

from datetime import timedelta

from ledger import db
from tests.support import exports
from tests.support.exports import Sent

CUSTOMER = ["customer@example.com"]
HOUR = timedelta(hours=1)


def its_own_id(number):
    return f"0199b7a2-0000-7000-8000-{number:012x}"


def export(name, *messages, **more):
    """With other people's mail an hour either side, so that its period covers the attempts."""
    edges = [Sent(its_own_id(n), db.now() + n * HOUR - HOUR, ["x@example.org"]) for n in (0, 2)]
    return getattr(exports, name)([*messages, *(edge._replace(**more) for edge in edges)])
