"""Which 2xx replies say no, in the shapes that real APIs use."""

import json

import pytest

from ledger.providers.kit.generic_http import reported_errors
from ledger.providers.kit.transport.web import Response

SOAP = '<s:Envelope xmlns:s="urn:soap"><s:Body>{}</s:Body></s:Envelope>'

ERRORS = [
    {"ok": False, "error": "ratelimited"},
    {"ok": 0},
    {"success": "false"},
    {"IsSuccess": False, "id": 7},
    {"errors": [{"message": "Throttled"}], "data": None},
    {"errors": [{}]},
    {"errors": {"amount": ["is too large"]}},
    {"data": {"refundCreate": {"refund": None, "userErrors": [{"message": "No"}]}}},
    {"data": {"pay": {"__typename": "CardError"}}},
    {"jsonrpc": "2.0", "id": 1, "error": {"code": -32000, "message": "Busy"}},
    [{"jsonrpc": "2.0", "id": 1, "result": 1}, {"jsonrpc": "2.0", "id": 2, "error": {"code": 1}}],
    {"jsonrpc": "2.0", "id": 1, "result": {"isError": True}},
    {"took": 3, "errors": True, "items": []},
    {"error": True},
    {"errcode": 45009, "errmsg": "reach max api daily quota limit"},
    {"ErrorCode": 406, "Message": "Inactive recipient"},
    {"errorMessage": "Task timed out", "errorType": "Sandbox.Timedout"},
    {"status": "error"},
    {"status": "fail", "data": {"title": "Required"}},
    {"Status": "OVER_QUERY_LIMIT"},
    {"id": "re_1", "status": "failed"},
    {"stat": "fail"},
    {"status": False},
    {"status": "500"},
    {"status": {"code": 429}},
    {"statusCode": 503, "body": ""},
    {"type": "about:blank", "title": "No credit", "status": 403},
    {"code": 99991400, "msg": "request trigger frequency limit"},
    {"code": -1},
    {"meta": {"code": 400}},
    {"result": "error"},
    {"resultCode": "Refused", "pspReference": "8815"},
    {"messages": {"resultCode": "Error"}},
    {"message-count": "1", "messages": [{"status": "1", "error-text": "Throttled"}]},
    {"message": "Rate limit exceeded"},
    {"object": "error"},
    [{"email": "a@example.com", "status": "rejected"}],
    {"responses": [{"id": "1", "status": 201}, {"id": "2", "status": 429}]},
    {"success": 1, "failure": 1},
    {"FailedEntryCount": 1},
    {"Successful": [], "Failed": [{"Id": "1"}]},
    {"UnprocessedItems": {"orders": [{}]}},
    {"results": {"total_rejected_recipients": 1, "id": "1"}},
    {"ok": True, "results": [{"ok": True}, {"ok": False}]},
    '{"ok": false, "ok": true}',
    '\ufeff {"ok": false}',
    '{"ok": false}'.encode("utf-16"),
    b'{"error": "caf\xe9"}',
    '{"ok": true}\n{"ok": false}\n',
    'event: message\r\ndata: {"error": {"code": 1}}\r\n\r\n',
    SOAP.format("<s:Fault><faultcode>s:Server</faultcode></s:Fault>"),
    '<?xml version="1.0" encoding="ISO-8859-1"?><rsp stat="fail"/>',
    "<AddItemResponse><Ack>Failure</Ack></AddItemResponse>",
    "<methodResponse><fault><value>4</value></fault></methodResponse>",
    "TIMESTAMP=1&ACK=Failure",
    "ERROR: no credit",
    "ERR 301",
    '{"error":' + '{"a":' * 700 + "1" + "}" * 701,
    "Payment failed.",
    "false",
    "<!DOCTYPE html><title>503 Service Unavailable</title>",
]
SUCCESSES = [
    *("", "ok", "OK\n", "1", "true", "null", "Accepted", "No errors", "0 errors", "OK, errors: 0"),
    *({}, [], {"id": 1}, {"ok": True}, {"ok": 1}, {"success": True, "error": "none"}),
    *({"errors": nothing} for nothing in ([], {}, None, False, 0, "", {"amount": []})),
    {"error": {"code": "ok", "message": ""}},
    {"error": None, "result": 404},
    {"errcode": 0, "errmsg": "ok"},
    {"error_code": "0", "error_message": "All done, thanks"},
    {"ErrorCode": 0, "Message": "OK"},
    {"sid": "SM1", "status": "queued", "error_code": None, "error_message": None},
    *({"status": word} for word in (0, 1, 200, "pending", "cancelled", "NO_ERROR", True)),
    {"status": "partially_refunded"},
    {"code": 0, "msg": "success"},
    {"code": 1000, "message": "Message sent"},
    {"code": "SAVE10"},
    {"code": 123456},
    {"id": 1, "message": "Error budget spent", "type": "error"},
    {"id": 1, "last_error": "Timeout", "history": [{"status": "failed"}], "ignore_errors": True},
    {"ok": True, "message": {"text": "Deploy failed", "status": "failed"}},
    {"data": {"refundCreate": {"refund": {"id": "1"}, "userErrors": []}}},
    {"errors": False, "items": [{"index": {"status": 201, "_shards": {"failed": 0}}}]},
    {"FailedEntryCount": 0, "Failed": [], "UnprocessedItems": {}},
    SOAP.format('<PayResponse><Error xmlns:x="urn:x" x:nil="true"/><Id>7</Id></PayResponse>'),
    "<Response></Response>",
    "ACK=Success&ERRORCODE=0",
    "<html><title>Thank you</title><script>onerror = 1</script>",
    bytes(range(256)),
    "[" * 100_000,
    "<a>" * 5000 + "</a>" * 5000,
]


def find(body, sent=None, status=200, headers=None):
    text = body if isinstance(body, str | bytes) else json.dumps(body)
    reply = Response(status, headers or {}, text if isinstance(text, bytes) else text.encode())
    return reported_errors.find(reply, json.dumps(sent).encode())


def test_each_convention_is_recognised():
    assert [body for body in ERRORS if not find(body)] == []


def test_a_plain_success_reports_nothing():
    assert [body for body in SUCCESSES if find(body)] == []


@pytest.mark.parametrize(
    "facts",
    [
        {"status": 207},
        {"headers": {"content-type": "application/problem+json; charset=utf-8"}},
        {"headers": {"grpc-status": "8"}},
        {"headers": {"x-amz-function-error": "Unhandled"}},
    ],
)
def test_a_status_or_header_can_report_one(facts):
    assert find({}, **facts)


def test_a_record_of_what_was_sent_is_no_report():
    job = {"name": "backup", "status": "failed"}
    assert not find(job, sent=job)
    assert not find({"id": 1, "status": "failed"}, sent={"body": job})
    assert find({"status": "failed"}, sent=job)
    assert find({**job, "error": "Throttled"}, sent=job)
