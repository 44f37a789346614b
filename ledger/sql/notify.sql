SELECT pg_notify(%(topic)s, %(payload)s)
