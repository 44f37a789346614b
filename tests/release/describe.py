"""Prints the public surface of the checkout in the working directory, as sections of named facts.

It runs by itself under that checkout's Python, so one piece of code describes both the release and
today. Given the release's surface, it asks after the routes and import paths that are listed there.
"""

import argparse
import ast
import asyncio
import dataclasses
import enum
import inspect
import json
import os
import re
import sys
import tempfile
from contextlib import suppress
from functools import reduce
from importlib import import_module, metadata
from pathlib import Path
from typing import is_typeddict
from unittest import mock

import django
from django.core import management
from django.urls import Resolver404, get_resolver, resolve
from pydantic import BaseModel

SERVER, CLIENT = ("ledger", "reconciliation", "console"), "onceward_client"
# Between a fact's name and that of the fact that holds it.
WITHIN = " > "
LIMITS = ("maximum", "maxLength", "maxItems", "minimum", "minLength", "minItems")
SAMPLES = {"uuid": "00000000-0000-7000-8000-000000000000", "int": "1"}


def at(module, *names):
    return reduce(getattr, names, import_module(module))


def sources():
    found = {}
    for package in (*SERVER, CLIENT):
        folder = Path(at(package, "__file__")).parent
        for file in sorted(folder.rglob("*.py")):
            parts = file.relative_to(folder.parent).with_suffix("").parts
            if not {"migrations", "__main__"} & set(parts):
                found[".".join(parts).removesuffix(".__init__")] = ast.parse(file.read_text())
    return found


def spelled(value):
    """A default, in words that do not change when its module moves."""
    if isinstance(value, enum.Enum):
        return repr(value.value)
    if isinstance(value, set | frozenset):
        return repr(sorted(map(spelled, value)))
    if inspect.isroutine(value) or inspect.isclass(value):
        return value.__name__
    return re.sub(r"<(?:\w+\.)*(\w+) object at \w+>", r"<\1>", repr(value))


def parameters(function):
    """As they are written in a signature, with its `/` and `*`."""
    listed, previous = [], None
    for each in inspect.signature(function).parameters.values():
        if previous == each.POSITIONAL_ONLY != each.kind:
            listed.append("/")
        if each.kind == each.KEYWORD_ONLY and previous not in (each.kind, each.VAR_POSITIONAL):
            listed.append("*")
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        default = "" if each.default is each.empty else f"={spelled(each.default)}"
        listed.append(f"{stars}{each.name}{default}")
        previous = each.kind
    return [*listed, "/"] if previous == inspect.Parameter.POSITIONAL_ONLY else listed


def fields(name, schema, document, flag="required", is_set=False, seen=()):
    """A JSON schema as facts. `flag` is `required` for what is sent, and `always` for answers."""
    options, pending = [], [schema]
    while pending:
        option = pending.pop()
        if reference := option.get("$ref"):
            if reference not in seen:
                seen = (*seen, reference)
                pending.append(reduce(dict.get, reference.split("/")[1:], document))
        elif inner := option.get("anyOf") or option.get("oneOf") or option.get("allOf"):
            pending += inner
        else:
            options.append(option)
    types = {":".join(filter(None, (o.get("type", "any"), o.get("format")))) for o in options}
    fact = {"takes" if flag == "required" else "gives": sorted(types)}
    choices = [c for o in options for c in o.get("enum", [o["const"]] if "const" in o else [])]
    fact |= {"choices": sorted(choices, key=str)} if choices else {}
    fact |= {flag: True} if is_set else {}
    if flag == "required":
        fact |= {"default": schema["default"]} if "default" in schema else {}
        fact |= {limit: o[limit] for o in options for limit in LIMITS if limit in o}
    facts = {name: fact}
    for option in options:
        inside = dict(option.get("properties", {}))
        for part, label in (("items", "[]"), ("additionalProperties", "{}")):
            if option.get(part) and isinstance(option[part], dict):
                inside[label] = option[part]
        for field, inner in inside.items():
            is_listed = field in option.get("required", ())
            facts |= fields(f"{name}{WITHIN}{field}", inner, document, flag, is_listed, seen)
    return facts


def routes(released):
    def patterns(resolver, prefix):
        for entry in resolver.url_patterns:
            if hasattr(entry, "url_patterns"):
                yield from patterns(entry, f"{prefix}{entry.pattern}")
            else:
                yield f"{prefix}{entry.pattern}"

    facts = {}
    for pattern in released or patterns(get_resolver(), "/"):
        with suppress(Resolver404):
            resolve(re.sub(r"<(\w+)(:\w+)?>", lambda part: SAMPLES.get(part[1], "x"), pattern))
            facts[pattern] = {}
    return facts


def operations():
    client = at("django.test", "Client")(headers={"host": "127.0.0.1"})
    document, facts = client.get("/api/v1/openapi.json").json(), {}
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            name = operation["operationId"]
            facts[name] = {"route": f"{method.upper()} {path}"}
            for each in operation.get("parameters", ()):
                label = f"{name}{WITHIN}{each['in']} {each['name']}"
                facts |= fields(label, each["schema"], document, is_set=each.get("required"))
            body = operation.get("requestBody", {})
            if content := body.get("content", {}).get("application/json"):
                label = f"{name}{WITHIN}body"
                facts |= fields(label, content["schema"], document, is_set=body.get("required"))
            for status, response in operation["responses"].items():
                label = f"{name}{WITHIN}{status}"
                facts[label] = {}
                for kind, content in response.get("content", {}).items():
                    if kind.endswith("json"):
                        facts |= fields(label, content["schema"], document, "always")
                        facts[label]["media"] = kind
    return facts


def error_codes(texts):
    # These two are written where they are answered, and have no class.
    facts = {code: {} for code in ("unauthenticated", "unavailable") if code in texts}
    status_of, kinds = at("console.api.problems", "status_of"), [at("ledger.errors", "Refusal")]
    for kind in kinds:
        kinds += kind.__subclasses__()
        with suppress(StopIteration):
            facts.setdefault(kind.code, {"status": status_of(kind.__new__(kind))})
    return facts


def arguments(name, parser, inherited=()):
    facts, position = {name: {}}, 0
    for action in parser._actions:
        fact = {"required": True} if action.required else {}
        if isinstance(action, argparse._SubParsersAction):
            for verb, inner in action.choices.items():
                facts |= arguments(f"{name}{WITHIN}{verb}", inner)
        else:
            fact |= {"values": 1 if action.nargs is None else action.nargs}
            fact |= {} if action.required else {"default": spelled(action.default)}
            fact |= {"choices": sorted(action.choices)} if action.choices else {}
            fact |= {"repeats": True} if isinstance(action, argparse._AppendAction) else {}
        position += not action.option_strings
        for flag in action.option_strings or [f"argument {position}"]:
            if flag not in ("-h", "--help", *inherited):
                facts[f"{name}{WITHIN}{flag}"] = fact
    return facts


def commands():
    scripts = {
        script.name: script
        for package in ("onceward", "onceward-client")
        for script in metadata.distribution(package).entry_points
    }
    facts = {name: {} for name, script in scripts.items() if callable(script.load())}
    djangos = management.BaseCommand().create_parser("", "")._option_string_actions
    for name, app in management.get_commands().items():
        if app.partition(".")[0] in SERVER:
            parser = management.load_command_class(app, name).create_parser("onceward", name)
            facts |= arguments(f"onceward{WITHIN}{name}", parser, djangos)
    # Its parser is private, so it is caught as it is about to be used.
    caught = mock.patch.object(
        argparse.ArgumentParser, "parse_known_args", autospec=True, side_effect=SystemExit
    )
    with caught as parse, suppress(SystemExit):
        scripts["onceward-ops"].load()()
    return facts | arguments("onceward-ops", parse.call_args.args[0])


def configuration():
    specs, providers = import_module("console.config.specs"), import_module("ledger.providers")
    models = {f"{name} settings": providers.get(name) for name in providers.names()}
    facts = {}
    for name, model in {"file": specs.Configuration, **models}.items():
        schema = model.model_json_schema()
        facts |= fields(name, schema, schema)
    # The schema says only that these are worked out.
    for level in ("low", "standard", "critical"):
        spec = specs.ChannelSpec(name="a", service="b", provider="http", criticality=level)
        for field in ("lease", "review_within", "duplicate_window"):
            facts[f"{level} channel{WITHIN}{field}"] = {"default": str(spec.columns()[field])}
    return facts


def variables(texts, is_release):
    pattern = r"ONCEWARD_[A-Z_]+|DATABASE_URL|CELERY_BROKER_URL|XDG_DATA_HOME"
    names = {text for text in texts if re.fullmatch(pattern, text)}
    if is_release:
        # The rest pass only between the product's own processes.
        names &= set(re.findall(pattern, " ".join(p.read_text() for p in Path().glob("docs/*.md"))))
    return {name: {} for name in names}


def tasks():
    app = at("console.celery", "app")
    app.loader.import_default_modules()
    own = {name: task for name, task in app.tasks.items() if not name.startswith("celery.")}
    return {name: {"parameters": parameters(task.run)} for name, task in own.items()}


def mcp_tools():
    server, facts = at(f"{CLIENT}.mcp_server", "build")(mock.MagicMock()), {}
    for tool in asyncio.run(server.list_tools()):
        facts |= fields(tool.name, tool.input_schema, tool.input_schema)
    return facts


def section_of(module):
    if module.startswith(CLIENT):
        return "client"
    return "provider kit" if module.startswith("ledger.providers.kit") else "modules"


def defined(body):
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield node.name, node
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            for target in getattr(node, "targets", None) or [node.target]:
                for part in ast.walk(target):
                    if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store):
                        yield part.id, node
        elif isinstance(node, ast.If):
            yield from defined([*node.body, *node.orelse])


def public_names(module, tree):
    yield module
    yield from (f"{module}:{name}" for name in getattr(import_module(module), "__all__", ()))
    for name, node in defined(tree.body):
        if name.startswith("_"):
            continue
        yield f"{module}:{name}"
        for member, inner in defined(node.body) if isinstance(node, ast.ClassDef) else ():
            is_method = isinstance(inner, ast.FunctionDef | ast.AsyncFunctionDef)
            # In the server's classes, the other names are columns and Django's options.
            is_wanted = is_method or member.isupper() or section_of(module) != "modules"
            is_public = not member.startswith("_") or re.fullmatch("__a?(enter|exit)__", member)
            if is_wanted and is_public and member != "model_config":
                yield f"{module}:{name}.{member}"


def is_ours(thing):
    return (getattr(thing, "__module__", None) or "").partition(".")[0] in (*SERVER, CLIENT)


def python_fact(thing, is_release):
    """A signature that comes from a library is not the release's to keep."""
    if isinstance(thing, at("celery", "Task")):
        thing = thing.run
    if inspect.isclass(thing):
        fact = {"is": "class"}
        if issubclass(thing, BaseException):
            fact["caught as"] = sorted(base.__name__ for base in thing.__mro__[1:-2])
        if is_typeddict(thing):
            fact["keys"] = sorted(thing.__annotations__)
        if inspect.isabstract(thing):
            fact["abstract"] = sorted(thing.__abstractmethods__)
        is_record = dataclasses.is_dataclass(thing) or issubclass(thing, tuple | BaseModel)
        has_own = is_record or is_ours(thing.__init__)
    elif callable(thing) and (is_ours(thing) or not is_release):
        fact = {"is": "async"} if inspect.iscoroutinefunction(thing) else {}
        has_own = inspect.isroutine(inspect.unwrap(thing))
    else:
        return {}
    if has_own or not is_release:
        with suppress(ValueError, TypeError):
            fact["parameters"] = parameters(thing)
    return fact


def python_names(names, is_release):
    facts = {}
    for name in names:
        module, _, path = name.partition(":")
        with suppress(ImportError, AttributeError):
            facts[name] = python_fact(at(module, *filter(None, path.split("."))), is_release)
    return facts


def describe(released):
    # Some variables' names are put together as they are read.
    kind = type(os.environ)
    with mock.patch.object(kind, "__getitem__", autospec=True, side_effect=kind.__getitem__) as get:
        django.setup()
    trees = sources()
    # All of them first, because a new submodule can hide an old name in its package.
    for module in trees:
        import_module(module)
    nodes = (node for tree in trees.values() for node in ast.walk(tree))
    texts = {n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)}
    surface = {
        "routes": routes(released.get("routes")),
        "operations": operations(),
        "error codes": error_codes(texts),
        "commands": commands(),
        "configuration": configuration(),
        "variables": variables(texts | {call.args[1] for call in get.call_args_list}, not released),
        "tasks": tasks(),
        "mcp tools": mcp_tools(),
    }
    for section in ("client",):
        names = released.get(section) or [
            name
            for module, tree in trees.items()
            if section_of(module) == section
            for name in public_names(module, tree)
        ]
        surface[section] = python_names(names, not released)
    return surface


if __name__ == "__main__":
    sys.path[0] = os.getcwd()
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(ONCEWARD_HOME=home, DJANGO_SETTINGS_MODULE="console.settings")
        print(
            json.dumps(describe(json.loads(Path(sys.argv[1]).read_text()) if sys.argv[1:] else {}))
        )
