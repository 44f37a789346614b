"""Stripe counts in a currency's smallest unit: https://docs.stripe.com/currencies."""

import re
from decimal import Decimal
from typing import Any

from ledger.formats.money import Amount

# Stripe keeps two decimal places for ISK and UGX, although those currencies have none.
_WHOLE = {"BIF", "CLP", "DJF", "GNF", "JPY", "KMF", "KRW", "MGA", "PYG", "RWF", "VND", "VUV"}
_WHOLE |= {"XAF", "XOF", "XPF"}
_THOUSANDTHS = {"BHD", "JOD", "KWD", "OMR", "TND"}


def stated(params: dict[str, Any]) -> Amount | None:
    """None without a currency, which a refund takes from its payment."""
    units, currency = str(params.get("amount")), str(params.get("currency")).upper()
    if not (re.fullmatch(r"-?[0-9]{1,18}", units) and re.fullmatch(r"[A-Z]{3}", currency)):
        return None
    places = 0 if currency in _WHOLE else 3 if currency in _THOUSANDTHS else 2
    return Amount(value=f"{Decimal(units).scaleb(-places):f}", currency=currency)
