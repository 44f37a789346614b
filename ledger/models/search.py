from django.contrib.postgres.indexes import GinIndex
from django.contrib.postgres.search import SearchVectorField
from django.db import models
from django.db.models import Func, Q

from ledger.models.channel import Channel
from ledger.models.intent import Intent

# Our own function, because the embedded database has no pg_trgm.
TRIGRAMS = Func("labels", "content", function="ledger_trigrams", output_field=SearchVectorField())


class SearchText(models.Model):
    """What a row can be found by any part of, folded, with one value to a line."""

    intent = models.OneToOneField(
        Intent, models.PROTECT, primary_key=True, related_name="search_text", db_constraint=False
    )
    channel = models.ForeignKey(
        Channel, models.PROTECT, related_name="+", db_index=False, db_constraint=False
    )
    labels = models.TextField(help_text="What anyone who sees the row sees. The reference first.")
    content = models.TextField(help_text="What came from the payload. The Message-ID first.")
    # For a row that was recorded alone it is set later, so that its caller does not wait for that.
    is_indexed = models.BooleanField(db_default=False)

    class Meta:
        indexes = [
            GinIndex(TRIGRAMS, name="search_trigrams", condition=Q(is_indexed=True)),
            models.Index(name="search_to_index", fields=["intent"], condition=Q(is_indexed=False)),
        ]
