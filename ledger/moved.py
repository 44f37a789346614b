"""Where released modules and names are now. A program that imports an old path keeps working.

An old path gives the very same module as the new one, so patching either patches both.
"""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

# Released limits and timers that no longer apply.
MAX_CHANNELS = 256
REST_SECONDS = GATHER_GAP_SECONDS = GATHER_SECONDS = 0.0

MOVED = {
    "console.audit.proofs": "console.audit.pack_check",
    "console.pages.approving": "console.pages.intent.approving",
    "console.pages.batches": "console.pages.reports.batches",
    "console.pages.channels": "console.pages.outages.channels",
    "console.pages.charts": "console.pages.reports.charts",
    "console.pages.confirm": "console.pages.common.confirm",
    "console.pages.customer": "console.pages.intent.customer",
    "console.pages.dashboard": "console.pages.reports.dashboard",
    "console.pages.deciding": "console.pages.intent.decision_forms",
    "console.pages.errors": "console.pages.common.errors",
    "console.pages.exports": "console.pages.common.exports",
    "console.pages.forms": "console.pages.common.forms",
    "console.pages.frame": "console.pages.common.frame",
    "console.pages.guidance": "console.pages.intent.guidance",
    "console.pages.importing": "console.pages.outages.importing",
    "console.pages.incidents": "console.pages.outages.incidents",
    "console.pages.intent": "console.pages.intent.overview",
    "console.pages.message": "console.pages.intent.message",
    "console.pages.ownership": "console.pages.intent.ownership",
    "console.pages.plans": "console.pages.outages.plans",
    "console.pages.proof": "console.pages.reports.verification",
    "console.pages.queue": "console.pages.queue.listing",
    "console.pages.rows": "console.pages.queue.selections",
    "console.pages.searching": "console.searching",
    "console.pages.selecting": "console.pages.queue.bulk",
    "console.pages.stakes": "console.pages.intent.decision_wording",
    "console.pages.suppressions": "console.pages.reports.suppressions",
    "console.pages.trail": "console.pages.reports.trail",
    "ledger.answers": "ledger.sending.answers",
    "ledger.batches": "ledger.intake.batches",
    "ledger.calls": "ledger.sending.calls",
    "ledger.channels": "ledger.intake.channel_cache",
    "ledger.checks": "ledger.sending.channel_test",
    "ledger.claims": "ledger.sending.claims",
    "ledger.content": "ledger.access.content",
    "ledger.cover": "ledger.replay_cover",
    "ledger.dispatch": "ledger.sending.dispatch",
    "ledger.documents": "ledger.formats.documents",
    "ledger.durations": "ledger.formats.durations",
    "ledger.flow": "ledger.sending.throttle",
    "ledger.gathering": "ledger.intake.group_commit",
    "ledger.heartbeats": "ledger.workers.heartbeats",
    "ledger.hook": "ledger.doubt_hook",
    "ledger.intake": "ledger.intake.recording",
    "ledger.listener": "ledger.sending.listener",
    "ledger.notifications": "ledger.workers.pg_notify",
    "ledger.providers.kit.addresses": "ledger.providers.kit.email.addresses",
    "ledger.providers.kit.api": "ledger.providers.kit.hosted",
    "ledger.providers.kit.deadline": "ledger.providers.kit.transport.deadline",
    "ledger.providers.kit.foreign": "ledger.providers.kit.foreign_json",
    "ledger.providers.kit.mail": "ledger.providers.kit.email.mail",
    "ledger.providers.kit.mime": "ledger.providers.kit.email.mime",
    "ledger.providers.kit.network": "ledger.providers.kit.transport.network",
    "ledger.providers.kit.reuse": "ledger.providers.kit.transport.reuse",
    "ledger.providers.kit.sns": "ledger.providers.kit.signatures.sns",
    "ledger.providers.kit.standard_webhooks": "ledger.providers.kit.signatures.standard_webhooks",
    "ledger.providers.kit.web": "ledger.providers.kit.transport.web",
    "ledger.providers.kit.wire": "ledger.providers.kit.transport.wire",
    "ledger.receipts": "ledger.intake.receipts",
    "ledger.recent": "ledger.intake.row_cache",
    "ledger.roles": "ledger.access.roles",
    "ledger.storms": "ledger.intake.repeat_limit",
    "ledger.submissions": "ledger.intake.submissions",
    "ledger.sweep": "ledger.sending.sweep",
    "ledger.texts": "ledger.formats.texts",
    "ledger.waiting": "ledger.intake.waiting",
    "ledger.wakeups": "ledger.workers.wakeups",
    "reconciliation.approvals": "reconciliation.decisions.approvals",
    "reconciliation.auto_replay": "reconciliation.decisions.auto_replay",
    "reconciliation.buckets": "reconciliation.incidents.buckets",
    "reconciliation.consequences": "reconciliation.decisions.consequences",
    "reconciliation.decisions": "reconciliation.decisions.deciding",
    "reconciliation.doubt": "reconciliation.ledger_hook",
    "reconciliation.duplicates": "reconciliation.incidents.duplicates",
    "reconciliation.evidence": "reconciliation.evidence.findings",
    "reconciliation.figures": "reconciliation.incidents.figures",
    "reconciliation.gate": "reconciliation.decisions.gate",
    "reconciliation.imports.recording": "reconciliation.imports.uploads",
    "reconciliation.incidents": "reconciliation.incidents.journal",
    "reconciliation.look_up_schedule": "reconciliation.evidence.look_up_schedule",
    "reconciliation.look_ups": "reconciliation.evidence.look_ups",
    "reconciliation.notices": "reconciliation.evidence.provider_events",
    "reconciliation.outages": "reconciliation.incidents.outages",
    "reconciliation.proof": "reconciliation.evidence.proof",
    "reconciliation.replacements": "reconciliation.decisions.replacements",
    "reconciliation.review": "reconciliation.incidents.report",
    # Single names, by the module's present path.
    "console.accounts.two_factor:CodeForm": "console.accounts.own_account:CodeForm",
    "console.accounts.two_factor:account": "console.accounts.own_account:account",
    "console.management.commands.web:SPARE_THREADS": "console.rsgi:SPARE_THREADS",
    "console.middleware:Front": "console.middleware:RequestChecks",
    "console.pages.intent:EvidenceForm": "console.pages.intent.forms:EvidenceForm",
    "console.pages.intent:HISTORY_SHOWN": "console.pages.intent.timeline:SHOWN",
    "console.pages.intent:check_now": "console.pages.intent.casework:check_now",
    "console.pages.intent:show": "console.pages.intent.casework:show",
    "console.pages.manage.channel_form:PairsField": (
        "console.pages.manage.setting_fields:PairsField"
    ),
    "ledger.access.content:readable": "ledger.intake.receipts:readable",
    "ledger.db:site": "ledger.db:identity",
    "ledger.intake.group_commit:Gathering": "ledger.intake.group_commit:GroupCommit",
    "ledger.intake.recording:LARGEST_GATHERED": "ledger.intake.recording:LARGEST_IN_A_GROUP",
    "ledger.sending.dispatch:GATHER_GAP_SECONDS": "ledger.moved:GATHER_GAP_SECONDS",
    "ledger.sending.dispatch:GATHER_SECONDS": "ledger.moved:GATHER_SECONDS",
    "ledger.sending.dispatch:REST_SECONDS": "ledger.moved:REST_SECONDS",
    "ledger.sending.dispatch:stopping": "ledger.workers.shutdown:stopping",
    "ledger.sending.listener:MAX_CHANNELS": "ledger.moved:MAX_CHANNELS",
    "ledger.sending.listener:logger": "ledger.sending.dispatch:logger",
    "reconciliation.evidence.look_ups:CLOCK_SLACK": "reconciliation.evidence.asking:CLOCK_SLACK",
    "reconciliation.evidence.look_ups:logger": "reconciliation.evidence.asking:logger",
    "reconciliation.incidents.report:Review": "reconciliation.incidents.report:Report",
    "reconciliation.models:Untold": "reconciliation.models:PendingCallback",
    "reconciliation.models.callback:Untold": "reconciliation.models:PendingCallback",
}
# Modules that are packages now. Each answers for the names of the module that it was.
_PACKAGES = {old for old, new in MOVED.items() if new.startswith(f"{old}.")}
_LOST_NAMES = _PACKAGES | {old.partition(":")[0] for old in MOVED if ":" in old}


class _Finder(MetaPathFinder):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _LOST_NAMES:
            return ModuleSpec(name, _Alias()) if name in MOVED else None
        spec = PathFinder.find_spec(name, path, target)
        if spec and spec.loader:
            spec.loader.create_module = _with_old_names  # type: ignore[method-assign]
        return spec


class _Alias(Loader):
    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(MOVED[module.__name__])


def _with_old_names(spec: ModuleSpec) -> ModuleType:
    def old_name(name: str) -> Any:
        if moved := MOVED.get(f"{spec.name}:{name}"):
            return resolve_name(moved)
        # `from package import module` asks here first, and must then find the module itself.
        if spec.name in _PACKAGES and not (name.startswith("__") or _has_module(spec, name)):
            return getattr(import_module(MOVED[spec.name]), name)
        raise AttributeError(f"module {spec.name!r} has no attribute {name!r}")

    module = ModuleType(spec.name)
    vars(module)["__getattr__"] = old_name
    return module


def _has_module(package: ModuleSpec, name: str) -> bool:
    return PathFinder.find_spec(name, package.submodule_search_locations) is not None


sys.meta_path.insert(0, _Finder())
