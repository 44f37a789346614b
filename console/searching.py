"""Finding rows by what a person types."""

from contextlib import suppress
from typing import Any
from uuid import UUID

from django.contrib.postgres.search import SearchVectorField
from django.db import connection
from django.db.models import Lookup, Q, QuerySet

from ledger.intake.submissions import listing, search_term
from ledger.models import Attempt, Payload
from ledger.providers.kit.email.addresses import parse_address
from reconciliation.models import Evidence

# Up to this many matches are fetched first. The planner expects a prefix to match far more, and
# would look for them by reading the ledger from its newest row.
FEW = 2000


@SearchVectorField.register_lookup
class HasTermStarting(Lookup):
    lookup_name = "has_term_starting"
    prepare_rhs = False

    def as_sql(self, compiler: Any, connection: Any) -> Any:
        column, params = self.process_lhs(compiler, connection)
        quoted = self.rhs.replace("\\", "\\\\").replace("'", "''")
        return f"{column} @@ %s::tsquery", [*params, f"'{quoted}':*"]


def anything(text: str) -> Q:
    """An address, reference, key or run by its start; an id of ours or the provider's, whole."""
    with suppress(ValueError):
        text = parse_address(text).mailbox
    spellings = {text, text.strip("<>"), f"<{text}>"} - {""}
    attempts, evidence = (
        model.objects.filter(provider_id__in=spellings).order_by().values_list("intent")
        for model in (Attempt, Evidence)
    )
    by_id = attempts.union(evidence, all=True)
    with suppress(ValueError):
        by_id = by_id.union(Payload.objects.filter(pk=UUID(text)).values_list("pk"), all=True)
    if by_id.exists():
        return _among(_with_term(text).union(by_id, all=True))
    return _among(_with_term(text))


def key(text: str) -> Q:
    return _among(_with_term(text)) & Q(key=text)


def reference(text: str) -> Q:
    return _among(_with_term(text)) & Q(reference=text)


def recipient(text: str) -> Q:
    return _among(_with_term(text)) & Q(recipient__regex=listing(text))


def _with_term(text: str) -> QuerySet[Any]:
    # No term is a lone space, and an empty one is no query.
    found = Payload.objects.filter(search_terms__has_term_starting=search_term(text) or " ")
    return found.values_list("pk")


def _among(ids: QuerySet[Any]) -> Q:
    sql, params = ids.query.sql_with_params()
    with connection.cursor() as cursor:
        # With a bare LIMIT the planner would hope to come upon them, and not use the index.
        cursor.execute(f"WITH found AS MATERIALIZED ({sql}) TABLE found LIMIT {FEW + 1}", params)
        few = [intent_id for [intent_id] in cursor.fetchall()]
    return Q(id__in=few if len(few) <= FEW else ids)
