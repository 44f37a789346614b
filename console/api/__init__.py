"""The HTTP API under /api/v1, providers' events, and metrics.

Each route reads its body, calls one function of a lower layer and shows the result. It imports no
page.
"""
