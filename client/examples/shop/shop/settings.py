import os

SECRET_KEY = "only for this example"
DEBUG = True
ROOT_URLCONF = "shop.urls"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": os.environ.get("SHOP_DB", "shop.db"),
    }
}

INSTALLED_APPS = ["orders", "onceward_client.outbox"]
EMAIL_BACKEND = "onceward_client.django.EmailBackend"
ONCEWARD = {"CHANNEL": "quote-mail"}
