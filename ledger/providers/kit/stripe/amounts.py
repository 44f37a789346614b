"""Stripe counts in a currency's smallest unit: https://docs.stripe.com/currencies."""

import re
from decimal import Decimal
from typing import Any

from ledger.formats.money import Amount
from ledger.providers.kit.foreign_json import dig

# Stripe keeps two decimal places for ISK and UGX, although those currencies have none.
_WHOLE = {"BIF", "CLP", "DJF", "GNF", "JPY", "KMF", "KRW", "MGA", "PYG", "RWF", "VND", "VUV"}
_WHOLE |= {"XAF", "XOF", "XPF"}
_THOUSANDTHS = {"BHD", "JOD", "KWD", "OMR", "TND"}


def stated(thing: Any) -> Amount | None:
    """Of a request's parameters or an object. A refund's request names no currency."""
    units, currency = str(dig(thing, "amount")), str(dig(thing, "currency")).upper()
    if not (re.fullmatch(r"-?[0-9]{1,18}", units) and re.fullmatch(r"[A-Z]{3}", currency)):
        return None
    return Amount(value=f"{in_whole_units(Decimal(units), currency):f}", currency=currency)


def in_whole_units(smallest: Decimal, currency: str) -> Decimal:
    return smallest.scaleb(0 if currency in _WHOLE else -3 if currency in _THOUSANDTHS else -2)
