"""The credentials that AWS gives this machine or task, through botocore's own chain."""

import threading
from functools import cache

import botocore.session
from botocore.config import Config
from botocore.credentials import Credentials, ReadOnlyCredentials

from ledger.providers.kit.environment import NotConfigured

# Assuming a role is a call of its own, which would otherwise outlast a lease.
_QUICKLY = Config(connect_timeout=3, read_timeout=5, retries={"total_max_attempts": 1})
_finding = threading.Lock()


def credentials() -> ReadOnlyCredentials:
    """botocore renews them before they expire."""
    try:
        with _finding:
            found = _found()
        return found.get_frozen_credentials()
    except NotConfigured:
        raise
    except Exception as error:
        # Its text can quote what a credential source answered.
        raise NotConfigured(f"AWS gave no credentials ({type(error).__name__}).") from None


def forget() -> None:
    """Credentials from a file state no expiry, so only a refusal shows that they are old."""
    _found.cache_clear()


@cache
def _found() -> Credentials:
    session = botocore.session.Session()
    session.set_default_client_config(_QUICKLY)
    if (found := session.get_credentials()) is None:
        raise NotConfigured("use_role is set, but AWS's credential chain found no credentials.")
    return found
