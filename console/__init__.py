"""How people and programs get in: settings, pages, the HTTP API and commands."""
