"""A caller's own code, which claims rows and reports their outcomes."""


class Code:
    def __init__(self, team, **spec):
        self.app, self.channel = (
            team.app,
            team.channel("sms", provider="caller", settings={}, **spec),
        )

    def claim(self, claim, key="k", wait=False, **fields):
        headers = {"Idempotency-Key": key} | ({} if wait else {"Prefer": "respond-async"})
        body = {"channel": "sms", "payload": {"n": 1}, "claim": claim, **fields}
        return self.app.request("POST", "/claims", body, **headers)

    def wins(self, claim, key="k", **fields):
        answer = self.claim(claim, key, **fields)
        assert (answer.status_code, answer.json()["next_action"]) == (201, "perform")
        return answer.json()["id"]

    def report(self, intent, claim, outcome, **more):
        return self.app.post(f"/intents/{intent}/outcome", claim=claim, outcome=outcome, **more)
