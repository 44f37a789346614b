"""The demo's sign-ins. They are made only in the demo's own home."""

PASSWORD = "onceward-demo"
TOKEN = "demo-token"
PEOPLE = {
    "support1": "support for quotes and billing",
    "support2": "support for quotes",
    "owner1": "owner of quotes and billing",
    "admin1": "admin",
    "auditor1": "read-only auditor",
}
