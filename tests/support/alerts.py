"""Routing a service's alerts, and reading those that were raised."""

from console.config import save
from console.config.specs import ServiceSpec
from ledger.sending import dispatch
from ledger.workers import heartbeats
from reconciliation.alerts import raising
from tests.support.waiting import together


def route(team, *routes, **limits):
    save.alerting(ServiceSpec(name="quotes", owners=[], alerts=list(routes), **limits))


def check(pager, checkers=1):
    for name in (heartbeats.WORKER, heartbeats.SWEEP):
        heartbeats.beat(name)
    together(checkers, lambda _: raising.check())
    dispatch.drain(pager.channel.id)
    return [effect.json.get("type") for effect in pager.effects]
