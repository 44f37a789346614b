"""Running every migration on a new database, in a quarter of Django's usual time.

After each operation Django builds again every model that is related to the changed one, and here
nearly all are related. An addition changes no other model's SQL, so only its own model is built.
An upgrade never comes this way.
"""

from collections.abc import Callable
from typing import Any

from django.core.management.sql import emit_post_migrate_signal
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.state import ProjectState


def run(executor: MigrationExecutor) -> None:
    state = _State(real_apps=executor.loader.unmigrated_apps)
    executor.migrate(executor.loader.graph.leaf_nodes(), state=state)
    emit_post_migrate_signal(verbosity=0, interactive=False, db=executor.connection.alias)


def _local(change: Callable[..., None]) -> Callable[..., None]:
    def apply(state: "_State", *arguments: Any, **options: Any) -> None:
        state.change_is_local = True
        change(state, *arguments, **options)
        state.change_is_local = False

    return apply


class _State(ProjectState):
    change_is_local = False

    add_model = _local(ProjectState.add_model)
    add_field = _local(ProjectState.add_field)
    add_index = _local(ProjectState.add_index)
    add_constraint = _local(ProjectState.add_constraint)
    remove_index = _local(ProjectState.remove_index)
    remove_constraint = _local(ProjectState.remove_constraint)

    def reload_model(self, app_label: str, model_name: str, delay: bool = False) -> None:
        if not (self.change_is_local and "apps" in vars(self)):
            return super().reload_model(app_label, model_name, delay)
        # So that Django builds them all afresh before a migration's own Python runs.
        self.is_delayed = True
        self.apps.unregister_model(app_label, model_name)
        self.apps.render_multiple([self.models[app_label, model_name]])
