"""What `api`, `http` and `webhook` share: a server that only the channel's settings describe.

`endpoint` makes the request, and `declared_proof` says which replies prove what. It may import the
rest of the kit, and no provider itself.
"""
