"""The differences from a release that are meant."""

import re

# By the area of its row in CHANGELOG.md: patterns for the start of the lines
# that the surface test or the upgrade test would report.
CHANGES = {
    "Stripe": [r"\w+ > 20\d > provider_key: gives was"],
    "Repeats": [r"request_in_progress"],
    "Evidence": [r"onceward > evidence > import > --zone: default"],
    "Channel secrets": [r"with-open-secrets\.attempts\[0\]\.address was .*/…#"],
    "Cases": [r"[\w-]+\.case was None"],
}


def others(differences):
    patterns = [pattern for listed in CHANGES.values() for pattern in listed]
    return [line for line in differences if not any(re.match(p, line) for p in patterns)]
