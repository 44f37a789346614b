"""Removing content: by a service's retention, or for one person on request.

`rows` erases payloads and replies, `text` removes a name from what was typed, `mentions` says
where a name stands, and `requests` puts them together. The chain's key signs what `text` does.
"""
