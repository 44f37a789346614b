"""Prints what the manual promises to programs, for the checkout in the working directory.

It runs by itself under that checkout's Python, so one piece of code describes both the release and
today. Given the release's surface, it asks after the Python names that are listed there.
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
from typing import get_args
from unittest import mock

import django
from django.core import management
from django.urls import Resolver404, resolve

SERVER, CLIENT = ("ledger", "reconciliation", "console"), "onceward_client"
# Between a fact's name and that of the fact that holds it.
WITHIN = " > "
LIMITS = ("maximum", "maxLength", "maxItems", "minimum", "minLength", "minItems")
ROUTES = (
    "/events/mail",
    "/metrics",
    "/through/shop/",
    "/through/shop/a/b",
    "/accounts/sso/callback/",
)
# What the manual names for someone who adds a provider, with the members that it names.
FOR_PROVIDERS = {
    "ledger.providers.kit.provider:Provider": (
        *("documented", "send", "look_up", "parse_event", "check_payload", "payload_schema"),
    ),
    "ledger.providers.kit.hosted:KeyedApi": (),
    "ledger.providers.kit.email.mail:MailProvider": (),
    "ledger.providers.kit.email.conversion:FieldsProvider": (),
}


def at(module, *names):
    return reduce(getattr, names, import_module(module))


def manual():
    pages = [Path("README.md"), *Path().glob("docs/*.md"), *Path().glob("client/*.md")]
    return "\n".join(page.read_text() for page in pages)


def texts_in_the_source():
    files = (f for name in (*SERVER, CLIENT) for f in Path(*at(name, "__path__")).rglob("*.py"))
    nodes = (node for file in files for node in ast.walk(ast.parse(file.read_text())))
    return {n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)}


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
    # The client's methods are made from functions that take this where a method has `self`.
    listed = ["self" if name == "policy" else name for name in listed]
    return [*listed, "/"] if previous == inspect.Parameter.POSITIONAL_ONLY else listed


def keywords(function):
    """The names that its `**` takes, where a `TypedDict` lists them."""
    for each in inspect.signature(function).parameters.values():
        if each.kind == each.VAR_KEYWORD and get_args(each.annotation):
            return sorted(getattr(get_args(each.annotation)[0], "__annotations__", ()))
    return []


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


def routes():
    """Those that programs call, besides the API's. The console's pages are for people."""
    facts = {}
    for path in ROUTES:
        with suppress(Resolver404):
            resolve(path)
            facts[path] = {}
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
        names &= set(re.findall(pattern, manual()))
    return {name: {} for name in names}


def mcp_tools():
    server, facts = at(f"{CLIENT}.mcp.server", "build")(mock.MagicMock()), {}
    for tool in asyncio.run(server.list_tools()):
        facts |= fields(tool.name, tool.input_schema, tool.input_schema)
    return facts


def members(thing):
    """With a dataclass's fields, which are attributes only of its instances."""
    return {*dir(thing), *getattr(thing, "__dataclass_fields__", ())}


def client_names():
    """What the client exports, as far as the code on its pages shows it."""
    text = " ".join(Path(f"docs/{page}.md").read_text() for page in ("clients", "once", "django"))
    shown = set(re.findall(r"\w+", " ".join(re.findall(r"(?s)```.*?```|`[^`]+`", text))))
    shown |= {"__enter__", "__exit__", "__aenter__", "__aexit__"}
    # A caller is handed these, and so has no need to name them.
    shown |= {"Receipt", "result", "Channel"}
    for name in shown.intersection(at(CLIENT, "__all__")):
        yield f"{CLIENT}:{name}"
        if inspect.isclass(thing := at(CLIENT, name)):
            yield from (f"{CLIENT}:{name}.{member}" for member in shown & members(thing))
    yield from (f"{CLIENT}.django:{name}" for name in ("EmailBackend", "NotSent"))


def provider_names():
    for name, inside in FOR_PROVIDERS.items():
        yield from (name, *(f"{name}.{member}" for member in inside))


def is_ours(thing):
    return (getattr(thing, "__module__", None) or "").partition(".")[0] in (*SERVER, CLIENT)


def python_fact(thing, is_release):
    """A signature that comes from a library is not the release's to keep."""
    if inspect.isclass(thing):
        fact = {"is": "class"}
        if issubclass(thing, BaseException):
            fact["caught as"] = sorted(base.__name__ for base in thing.__mro__[1:-2])
        if inspect.isabstract(thing):
            fact["abstract"] = sorted(thing.__abstractmethods__)
        has_own = dataclasses.is_dataclass(thing) or is_ours(thing.__init__)
    elif callable(thing) and (is_ours(thing) or not is_release):
        fact = {"is": "async"} if inspect.iscoroutinefunction(thing) else {}
        has_own = inspect.isroutine(inspect.unwrap(thing))
    else:
        return {}
    if has_own or not is_release:
        with suppress(ValueError, TypeError):
            fact["parameters"] = parameters(thing)
            fact |= {"keys": keys} if (keys := keywords(thing)) else {}
    return fact


def python_names(names, is_release):
    facts = {}
    for name in names:
        module, path = name.split(":")
        *holders, last = path.split(".")
        with suppress(ImportError, AttributeError):
            if last in members(holder := at(module, *holders)):
                facts[name] = python_fact(getattr(holder, last, None), is_release)
    return facts


def describe(released):
    # Some variables' names are put together as they are read.
    kind = type(os.environ)
    with mock.patch.object(kind, "__getitem__", autospec=True, side_effect=kind.__getitem__) as get:
        django.setup()
    texts, is_release = texts_in_the_source(), not released
    return {
        "routes": routes(),
        "operations": operations(),
        "error codes": error_codes(texts),
        "commands": commands(),
        "configuration": configuration(),
        "variables": variables(texts | {call.args[1] for call in get.call_args_list}, is_release),
        "mcp tools": mcp_tools(),
        "client": python_names(released.get("client") or client_names(), is_release),
        "providers": python_names(released.get("providers") or provider_names(), is_release),
    }


if __name__ == "__main__":
    sys.path[0] = os.getcwd()
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(ONCEWARD_HOME=home, DJANGO_SETTINGS_MODULE="console.settings")
        print(
            json.dumps(describe(json.loads(Path(sys.argv[1]).read_text()) if sys.argv[1:] else {}))
        )
