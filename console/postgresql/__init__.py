"""Django's PostgreSQL backend, as Onceward sets it up, and what it requires of a database.

Django loads it before any app, so it imports no model.
"""
