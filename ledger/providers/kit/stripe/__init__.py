"""Stripe's payload: the operation that it asks for, and its parameters as a form.

It may import the rest of the kit, and no provider itself.
"""
