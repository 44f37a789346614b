"""Encryption at rest.

Content is encrypted with a content key. Those are in the database, wrapped with the store's key,
which is not. `store_keys` has the store's, `keyring` the content keys, and `ciphertext` the format.
"""
