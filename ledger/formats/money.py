"""Amounts, for people to read. Nothing is ever sent because of one."""

from decimal import Decimal
from typing import Annotated, Any

from babel.numbers import format_currency
from pydantic import BaseModel, ConfigDict, Field, field_validator

from ledger.formats import documents


class Amount(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    value: Annotated[str, Field(pattern=r"^-?[0-9]{1,18}(\.[0-9]{1,9})?$")] = Field(
        description="In whole units, such as 47500.00."
    )
    currency: Annotated[str, Field(pattern=r"^[A-Za-z]{3}$")]

    @field_validator("value", mode="before")
    @classmethod
    def _text_or_a_number(cls, value: Any) -> str:
        return value if isinstance(value, str) else documents.dump(value).decode()

    @field_validator("currency")
    @classmethod
    def _in_capitals(cls, currency: str) -> str:
        return currency.upper()

    @classmethod
    def of(cls, value: Decimal, currency: str) -> "Amount":
        """With no more decimal places than it needs."""
        return cls(value=f"{value.normalize():f}", currency=currency)

    def __str__(self) -> str:
        return in_words(Decimal(self.value), self.currency)


def in_words(value: Decimal, currency: str) -> str:
    """Digits beyond the currency's usual ones are shown, never rounded away."""
    if not currency:
        # 18.5 reads as money only with both places.
        plain = value.normalize()
        return f"{plain:,.2f}" if plain.as_tuple().exponent == -1 else f"{plain:,f}"
    return format_currency(value.normalize(), currency, locale="en_GB", decimal_quantization=False)
