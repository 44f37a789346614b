"""Where admins manage people, services, channels and tokens."""
