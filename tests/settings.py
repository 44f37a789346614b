"""The product's own settings, in a throwaway home. No test can reach a real database or broker."""

import atexit
import os
import shutil
import tempfile

for _name in list(os.environ):
    if _name in ("DATABASE_URL", "CELERY_BROKER_URL") or _name.startswith("ONCEWARD_"):
        del os.environ[_name]
os.environ["ONCEWARD_HOME"] = tempfile.mkdtemp(prefix="onceward-tests-")
atexit.register(shutil.rmtree, os.environ["ONCEWARD_HOME"], ignore_errors=True)

from console.settings import *  # noqa: E402, F403

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
# For this process alone. Those that tests start have the default.
ALLOW_FSYNC_OFF = True
WHITENOISE_AUTOREFRESH = True
