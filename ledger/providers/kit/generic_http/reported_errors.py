"""The common ways in which a 2xx reply says that its request failed.

They are conventions and no API's promise, so a match puts a row in doubt and never fails it.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from typing import Any

from ledger.providers.kit.generic_http import reply_formats
from ledger.providers.kit.generic_http.reply_formats import Members
from ledger.providers.kit.transport import web

MAX_DEPTH = 8

# The other members of the same object, by their plain names.
Beside = dict[str, Any]
Test = Callable[[Any, Beside], object]

_FAILURE = (
    r"(?<!\bno )(?<!\b0 )(?<!\bwithout )\b(err|errors?|errored|fail|failed|failures?|fault|fatal"
    r"|exception|nok|ko|unsuccessful|invalid|rejected|refused|declined|denied|forbidden"
    r"|unauthori[sz]ed|unauthenticated|unavailable|throttled|rate ?limit(ed)?|too many requests"
    r"|(limit|quota) exceeded|over (query|daily) limit|timeout|timed out|aborted|partial"
    r"|bad request|insufficient|internal server error|could not|unable to"
    r"|not ?(ok|found|sent|accepted|allowed|authori[sz]ed|processed|successful))\b"
)
_NAMES_A_FAILURE = re.compile(rf"^false$|^[45]\d\d [a-z]|{_FAILURE}")
_OPENS_WITH_A_FAILURE = re.compile(
    rf"false$|[45]\d\d [a-z]|(?!ok |success)(\w+ )?{_FAILURE}(?! (0|none|null|false)\b)"
)
_NAMES_A_SUCCESS = re.compile(
    r"(?<!\bnot )(?<!\bbe )\b(ok|success\w*|accepted|created|queued|sent|done|approved)\b|成功"
)
_NOTHING = re.compile(r"0*|ok|success(ful)?|none|null|nil|false|no|n a|no ?errors?")
_ERROR_CODES = ("errcode", "errorcode", "errno", "errorno", "errornumber", "faultcode")


def _words(value: Any) -> str:
    """`NOT_FOUND` and `NotFound` both give `not found`. An object or a list has no words."""
    text = "" if isinstance(value, list) else str(value)[:200]
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text))).lower()


def _integer(value: Any) -> int | None:
    is_whole = isinstance(value, int | str) and re.fullmatch(r"-?[0-9]{1,18}", str(value))
    return int(value) if is_whole else None


def _holds_something(value: Any, beside: Beside) -> bool:
    if isinstance(value, Members):
        return any(_holds_something(item, beside) for _, item in value)
    if isinstance(value, list):
        return any(isinstance(item, list) or _holds_something(item, beside) for item in value)
    return bool(value) and not _NOTHING.fullmatch(_words(value))


def _is_false(value: Any, beside: Beside) -> bool:
    return _words(value) in ("false", "0", "no", "n")


def _is_an_error_code(value: Any, beside: Beside) -> bool:
    return _holds_something(value, beside) and not 200 <= (_integer(value) or 0) < 300


def _is_an_error_message(value: Any, beside: Beside) -> bool:
    # Beside a code, it only describes that code.
    if any(beside.get(name) is not None for name in _ERROR_CODES):
        return False
    return _holds_something(value, beside) and not _NAMES_A_SUCCESS.search(_words(value))


def _is_a_failing_status(value: Any, beside: Beside) -> object:
    if (number := _integer(value)) is not None:
        return number < 0 or 400 <= number < 600
    return _NAMES_A_FAILURE.search(_words(value))


def _is_a_failing_code(value: Any, beside: Beside) -> object:
    """A code may as well be a coupon's, so another number counts only with a message."""
    number, said = _integer(value), _words(beside.get("msg") or beside.get("message") or "")
    if number and not 200 <= number < 300 and said and not _shows_success(beside):
        return not _NAMES_A_SUCCESS.search(said)
    return _is_a_failing_status(value, beside)


def _opens_with_a_failure(value: Any, beside: Beside) -> object:
    return _OPENS_WITH_A_FAILURE.match(_words(value))


def _is_a_failing_message(value: Any, beside: Beside) -> object:
    return not _shows_success(beside) and _opens_with_a_failure(value, beside)


def _is_an_errors_type(value: Any, beside: Beside) -> object:
    return not _shows_success(beside) and re.search("(error|exception|fault)$", _words(value))


def _shows_success(beside: Beside) -> bool:
    said = (_words(beside.get(name)) for name in ("ok", "success", "status"))
    return bool(beside.get("id")) or any(word in ("true", "ok", "success") for word in said)


_HEADERS = {
    "content-type": r"/problem\+|vnd\.error",
    "grpc-status": "[1-9]",
    "x-amz-function-error": ".",
    "x-amzn-errortype": ".",
}
# A member's name, without case or punctuation, and the test of its value.
_MEMBERS: dict[str, Test] = {
    # Slack, Telegram, Salesforce, Cloudflare.
    "ok|(is|was)?success(ful)?|succeeded|accepted": _is_false,
    # GraphQL, JSON-RPC, OAuth, SOAP, Elasticsearch, MCP, Shopify, BigQuery, Google Ads.
    "(is|has|user|insert|write|validation|field|odata|partialfailure)?err(ors?)?|fault|exception"
    "|error(list|entries|details?|response)": _holds_something,
    # Batches: FCM, SQS, EventBridge, Kinesis, DynamoDB, SparkPost.
    "(num|total|is|has)?(errors?|failed|failures?|rejected|unprocessed)"
    "(entry|entries|put|records?|items?|keys|recipients|requests)?(count)?": _holds_something,
    # WeChat, DingTalk, Postmark, Twilio, Baidu.
    "|".join([*_ERROR_CODES, "failurecode"]): _is_an_error_code,
    # Vonage, AWS Lambda.
    "(err|error|fault|failure)(msg|messages?|text|string|description|reason)": _is_an_error_message,
    # JSend, Google Maps, Mandrill, Akamai, Adyen, Authorize.Net, PayPal's NVP, Graph's batches.
    "stat|state|outcome|ack|(http|response|result)?status(code)?|resultcode": _is_a_failing_status,
    # Feishu, Alipay, Tencent.
    "(ret|return|response)?code|ret": _is_a_failing_code,
    "result|response": _opens_with_a_failure,
    "message|msg|detail": _is_a_failing_message,
    "type|typename|object": _is_an_errors_type,
}
# Members that hold the outcome itself. Others hold a record's own data, such as its history.
_ENVELOPES = re.compile(
    r".*(responses?|results?)|data|body|envelope|meta|header|status|items|entries|records|messages"
)


def find(response: web.Response, sent: bytes = b"") -> str:
    """Where the reply reports an error, or nothing. `sent` is the payload that it answers."""
    if response.status == 207:
        return "its status"
    for name, reporting in _HEADERS.items():
        if re.search(reporting, response.headers.get(name, ""), re.IGNORECASE):
            return name
    document = reply_formats.read(response.body)
    if not isinstance(document, list):
        return "its text" if _opens_with_a_failure(document, {}) else ""
    asked = cache(lambda: set(_every_member(reply_formats.read(sent))))
    reports = _reports(document, MAX_DEPTH)
    try:
        return next((name for name, at in reports if not _is_an_echo(name, at, asked())), "")
    except RecursionError:
        return "a value that is nested too deeply to read"


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name[:60].lower())


@lru_cache(maxsize=4096)
def _test_for(name: str) -> Test | None:
    return next((test for names, test in _MEMBERS.items() if re.fullmatch(names, name)), None)


def _reports(value: Any, depth: int) -> Iterator[tuple[str, Beside]]:
    if isinstance(value, Members) and depth:
        members = [(_plain(name), item) for name, item in value]
        beside = dict(members)
        # With no plain value of its own, an object only wraps others, as GraphQL's `data` does.
        only_wraps = all(item is None or isinstance(item, list) for _, item in members)
        for name, item in members:
            if (test := _test_for(name)) and test(item, beside):
                yield name, beside
            elif only_wraps or _ENVELOPES.fullmatch(name):
                yield from _reports(item, depth - 1)
    elif isinstance(value, list) and depth:
        for item in value:
            yield from _reports(item, depth - 1)


def _is_an_echo(name: str, beside: Beside, asked: set[int]) -> bool:
    """A record of what was sent, such as a job whose status was set to `failed`."""
    others = (_mark(other, item) for other, item in beside.items() if other != name)
    return _mark(name, beside[name]) in asked and ("id" in beside or not asked.isdisjoint(others))


def _mark(name: str, value: Any) -> int:
    return hash((name, str(value)))


def _every_member(value: Any) -> Iterator[int]:
    if isinstance(value, Members):
        for name, item in value:
            yield _mark(_plain(name), item)
            yield from _every_member(item)
    elif isinstance(value, list):
        for item in value:
            yield from _every_member(item)
