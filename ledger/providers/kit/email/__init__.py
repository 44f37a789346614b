"""The two email payloads: fields, and raw MIME.

Outside the providers, `view.read` shows either kind and `readdressing.readdress` copies it for
new recipients. It may import the rest of the kit, and no provider itself.
"""
