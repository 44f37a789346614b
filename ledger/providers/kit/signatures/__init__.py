"""Signature schemes that are not one provider's own.

It may import the kit's `transport`, `events` and `environment`.
"""
