class StartupError(Exception):
    """Something that the person starting Onceward can put right. Shown as one line."""
