"""Finding rows by what a person types."""

from contextlib import suppress
from typing import Any, NamedTuple
from uuid import UUID

from django.contrib.postgres.search import SearchVectorField
from django.db import connection
from django.db.models import F, Lookup, Q, QuerySet

from ledger.access import content
from ledger.actors import Actor
from ledger.formats import search_text
from ledger.intake.submissions import recipient_pattern, search_term
from ledger.models import Attempt, Channel, Event, History, Intent, Payload, SearchText
from ledger.models.search import TRIGRAMS
from ledger.providers.kit import keys
from ledger.providers.kit.email.addresses import parse_address
from ledger.states import State
from reconciliation.models import Evidence

# Up to this many matches are fetched first. The planner expects a prefix to match far more, and
# would look for them by reading the ledger from its newest row.
FEW = 2000
# When more than those match among this many of the newest rows, reading from there is quickest.
MANY = 30_000
# A glance at the very newest spares most searches that reading.
GLANCE = 300
# Each trigram is a list to step through, and common ones list most of the ledger.
MOST_TRIGRAMS = 8
# A shorter one could be anybody's mailbox.
SHORTEST_ID_IN_A_MESSAGE_ID = 16
_SAID_BY_THE_PROVIDER = {"bounce": Event.BOUNCED, "bounced": Event.BOUNCED, "undone": Event.UNDONE}


@SearchVectorField.register_lookup
class HasTermStarting(Lookup):
    lookup_name = "has_term_starting"
    prepare_rhs = False

    def as_sql(self, compiler: Any, connection: Any) -> Any:
        column, params = self.process_lhs(compiler, connection)
        return f"{column} @@ %s::tsquery", [*params, f"{_quoted(self.rhs)}:*"]


@SearchVectorField.register_lookup
class HasTrigramsOf(Lookup):
    lookup_name = "has_trigrams_of"
    prepare_rhs = False

    def as_sql(self, compiler: Any, connection: Any) -> Any:
        column, params = self.process_lhs(compiler, connection)
        return f"{column} @@ %s::tsquery", [
            *params,
            " & ".join(map(_quoted, _selective_trigrams(self.rhs))),
        ]


class IsAmong(Lookup):
    """As an array, ids are followed down the index in order. A join would read past the others."""

    prepare_rhs = False

    def as_sql(self, compiler: Any, connection: Any) -> Any:
        column, params = self.process_lhs(compiler, connection)
        ids, more = compiler.compile(self.rhs)
        return f"{column} = ANY(ARRAY{ids})", [*params, *more]


class Search(NamedTuple):
    matching: Q
    # Whether so many rows match that each list or count of them is real work.
    is_broad: bool = False


def anything(text: str, actor: Actor | None = None) -> Q:
    return search(text, actor).matching


def search(text: str, actor: Actor | None = None) -> Search:
    """Any part of an address, reference or summary; a key, purpose or run by its start; a whole id.

    What came from a payload is searched only where `actor` may read it.
    """
    found = _by_text(text, actor)
    if (digits := search_text.digits(text)) not in ("", text.strip()):
        also = _by_text(digits, actor)
        return Search(found.matching | also.matching, found.is_broad or also.is_broad)
    if event := _SAID_BY_THE_PROVIDER.get(text.strip().lower()):
        return Search(found.matching | told_of(event), is_broad=True)
    return found


def in_state(state: str) -> Q:
    """Rows in flight have no index of their own, and their open attempts have."""
    calling = Attempt.objects.filter(ended_at=None).values("intent")
    return Q(state=state) & (Q(id__in=calling) if state == State.IN_FLIGHT else Q())


def told_of(event: Event) -> Q:
    return Q(id__in=History.objects.filter(event=event).values("intent"))


def _by_text(text: str, actor: Actor | None) -> Search:
    with suppress(ValueError):
        text = parse_address(text).mailbox
    if not (part := search_text.fold(text)):
        return Search(Q(pk__in=[]))
    channels = dict(Channel.objects.filter(sensitive=False).values_list("id", "service"))
    readable = content.readable_services(actor) if actor else []

    def holding(at: str) -> Q:
        open_to_them = [channel for channel, service in channels.items() if service in readable]
        message_id = f"{search_text.bracketed(part) or '<>'}\n"
        return (
            Q(**{f"{at}labels__contains": part})
            | Q(**{f"{at}content__contains": part, f"{at}channel__in": open_to_them})
            | Q(**{f"{at}content__startswith": message_id, f"{at}channel__in": list(channels)})
        )

    by_id, term = Q(id__in=_first(_with_id(text), FEW)), search_term(text) or " "
    if _fills_the_newest(
        SearchText.objects.values(is_wanted=holding("")),
        Payload.objects.values(is_wanted=Q(search_terms__has_term_starting=term)),
        Intent.objects.values(is_wanted=Q(key__startswith=term)),
    ):
        by_term = Q(payload__search_terms__has_term_starting=term) | Q(key__startswith=term)
        return Search(by_id | by_term | holding("search_text__"), is_broad=True)
    ids = _with_term(text).union(
        *_with_key(key__startswith=term), *_with_part(part, holding("")), all=True
    )
    if len(few := _first(ids, FEW + 1)) <= FEW:
        return Search(by_id | Q(id__in=few))
    return Search(Q(IsAmong(F("id"), ids.union(_with_id(text), all=True))), is_broad=True)


def key(text: str) -> Q:
    live, released = _with_key(key=text)
    return _among(live.union(released, all=True))


def reference(text: str) -> Q:
    return _among(_with_term(text)) & Q(reference=text)


def recipient(text: str) -> Q:
    return _among(_with_term(text)) & Q(recipient__regex=recipient_pattern(text))


def _with_id(text: str) -> QuerySet[Any]:
    """Ours or the provider's, alone or as the start of a Message-ID that one of us made."""
    bare = text.strip().strip("<>")
    before_domain = bare.partition("@")[0]
    spellings = {text, bare, f"<{bare}>"} - {""}
    if len(before_domain) >= SHORTEST_ID_IN_A_MESSAGE_ID:
        spellings.add(before_domain)
    attempts, evidence = (
        model.objects.filter(provider_id__in=spellings).order_by().values_list("intent")
        for model in (Attempt, Evidence)
    )
    found = attempts.union(evidence, all=True)
    with suppress(ValueError):
        own = Payload.objects.filter(pk=UUID(keys.intent_id_in(before_domain)))
        return found.union(own.values_list("pk"), all=True)
    return found


def _with_key(**spelling: str) -> list[QuerySet[Any]]:
    """Live keys and released ones have an index each."""
    found = Intent.objects.filter(**spelling).values_list("pk")
    return [found.filter(holds_key=True), found.filter(holds_key=False)]


def _with_term(text: str) -> QuerySet[Any]:
    # No term is a lone space, and an empty one is no query.
    found = Payload.objects.filter(search_terms__has_term_starting=search_term(text) or " ")
    return found.values_list("pk")


def _with_part(part: str, holding: Q) -> list[QuerySet[Any]]:
    found = SearchText.objects.filter(holding).values_list("pk")
    if len(part) < 3:
        return [found]
    indexed = found.alias(trigrams=TRIGRAMS).filter(is_indexed=True, trigrams__has_trigrams_of=part)
    return [indexed, found.filter(is_indexed=False)]


def _among(ids: QuerySet[Any]) -> Q:
    few = _first(ids, FEW + 1)
    return Q(id__in=few if len(few) <= FEW else ids)


def _first(ids: QuerySet[Any], most: int) -> list[UUID]:
    sql, params = ids.query.sql_with_params()
    with connection.cursor() as cursor:
        # With a bare LIMIT the planner would hope to come upon them, and not use the index.
        cursor.execute(f"WITH found AS MATERIALIZED ({sql}) TABLE found LIMIT {most}", params)
        return [intent_id for [intent_id] in cursor.fetchall()]


def _fills_the_newest(*tables: QuerySet[Any]) -> bool:
    """Whether many of one table's newest rows are wanted. An index would list every one first."""
    holds = "EXISTS (SELECT FROM ({} LIMIT {}) newest WHERE is_wanted OFFSET {})"
    tests, params = [], []
    for table in tables:
        sql, own = table.order_by("-pk").query.sql_with_params()
        glance = holds.format(sql, GLANCE, GLANCE * FEW // MANY)
        tests.append(f"{glance} AND {holds.format(sql, MANY, FEW)}")
        params += [*own, *own]
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {' OR '.join(tests)}", params)
        return bool(cursor.fetchone()[0])


def _selective_trigrams(part: str) -> list[str]:
    """The trigrams to look up: those with digits, which are rare, then some that do not overlap."""
    starts = sorted(
        range(len(part) - 2),
        key=lambda at: (-sum(map(str.isdigit, part[at : at + 3])), at % 3),
    )
    return list(dict.fromkeys(part[at : at + 3] for at in starts))[:MOST_TRIGRAMS]


def _quoted(term: str) -> str:
    return "'" + term.replace("\\", "\\\\").replace("'", "''") + "'"
