"""A worker that freezes between its call and its answer."""

from ledger.sending import answers, calls, claims
from ledger.sending.answers import Answer


def stall(channel):
    """A worker makes its call and freezes. Returns the function that thaws it."""
    [claim] = claims.claim(channel.id, worker="frozen").claims
    answer = Answer.to(claim, calls.make(claim))
    return lambda: answers.write(channel.id, [answer])
