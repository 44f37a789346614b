import json
import os
import tempfile
import zipfile
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.exceptions import ValidationError
from django.core.management.base import CommandError

from console.audit import pack, pack_check, sealing, verifying
from console.audit.entries import COMMAND_LINE
from console.management import base
from console.models import Checkpoint
from console.pages.common.forms import DayField
from console.runtime import schema
from ledger.errors import Invalid
from ledger.models import Service


class Command(base.Command):
    help = "Verify the history, export a checkpoint, or export an evidence pack."

    def add_arguments(self, parser: ArgumentParser) -> None:
        verbs = parser.add_subparsers(dest="verb", required=True)
        verify = verbs.add_parser("verify", help="exit 0 if intact, or name the first bad entry")
        verify.add_argument("--checkpoint", type=Path, help="an exported checkpoint or pack")
        verify.add_argument("--pack", help="check this pack instead, without the database")
        verify.add_argument("--key", help="the public key that must have signed the pack")
        verbs.add_parser("checkpoint", help="print the latest checkpoint, to keep elsewhere")
        export = verbs.add_parser("export", help="write an evidence pack")
        export.add_argument(
            "--out", type=Path, required=True, metavar="FILE.zip", help="or a folder to put it in"
        )
        export.add_argument("--service", metavar="NAME")
        export.add_argument("--since", metavar="YYYY-MM-DD")
        export.add_argument("--until", metavar="YYYY-MM-DD", help="this day is included")

    def handle(self, *, verb: str, **options: Any) -> None:
        if not options.get("pack"):
            schema.migrate()
        try:
            getattr(self, f"_{verb}")(**options)
        except pack_check.Broken as problem:
            raise CommandError(f"Not intact: {problem}.") from None

    def _verify(
        self, *, checkpoint: Path | None, pack: str | None, key: str | None, **_: Any
    ) -> None:
        if pack:
            self.say(pack_check.verify_pack(pack, key))
            return
        outcome = verifying.verify(
            by=COMMAND_LINE, exported=_exported(checkpoint) if checkpoint else None
        )
        if outcome.problem:
            raise pack_check.Broken(outcome.problem)
        self.say(f"The history is intact: {outcome.entries} entries.")

    def _checkpoint(self, **_: Any) -> None:
        sealing.seal()
        if not (latest := Checkpoint.objects.order_by("position").last()):
            raise CommandError("There is no history yet.")
        self.say(json.dumps(sealing.describe(latest)))

    def _export(self, *, out: Path, service: str | None, since: str, until: str, **_: Any) -> None:
        try:
            period = DayField("").clean(since), DayField("", ends=True).clean(until)
        except ValidationError:
            raise Invalid("--since and --until take a day, such as 2027-01-31") from None
        scope = pack.Scope(base.named(Service, service) if service else None, *period)
        if out.is_dir():
            out /= scope.file_name
        try:
            with tempfile.TemporaryDirectory(dir=out.parent) as folder:
                with (draft := Path(folder) / out.name).open("wb") as file:
                    pack.write(file, scope, by=COMMAND_LINE)
                os.replace(draft, out)
        except OSError as error:
            raise Invalid.about("--out", f"cannot be written: {error.strerror}") from None
        self.say(f"Wrote {out}. Start with its report.html.")


def _exported(path: Path) -> dict[str, Any]:
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                found = json.loads(archive.read("manifest.json"))["to_checkpoint"]
        else:
            found = json.loads(path.read_bytes())
        checkpoint = {name: str(found[name]) for name in ("link", "at", "key", "signature")}
        return {**checkpoint, "position": int(found["position"])}
    except (OSError, ValueError, KeyError, TypeError, zipfile.BadZipFile):
        raise Invalid.about(
            "--checkpoint", "is not an exported checkpoint or evidence pack"
        ) from None
