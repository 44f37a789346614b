"""Ways in that speak the caller's own protocol: a provider's HTTP API, and SMTP.

A door translates, and has no state, retries or rules of its own. It may import `console.api`,
`console.tokens` and the layers below, and no page.
"""
