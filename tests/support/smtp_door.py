"""Sending a mail through the SMTP door."""

PLAIN = b"From: quotes@example.com\r\nSubject: Your quote\r\n\r\nThank you.\r\n"


def send(
    session, data=PLAIN, to=("customer@example.com",), sender="quotes@example.com", options=()
):
    """The first reply that is not a yes, or the last."""
    code, text = session.mail(sender, options)
    for recipient in to:
        if code == 250:
            code, text = session.rcpt(recipient)
    if code == 250:
        code, text = session.data(data)
    return f"{code} {text.decode()}"
