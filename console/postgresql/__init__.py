"""Django's PostgreSQL backend, as Onceward sets it up.

Django loads it before any app, so it imports no model.
"""
