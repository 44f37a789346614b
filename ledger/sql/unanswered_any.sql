-- Whether any note could bear on a request. For most, none does.
SELECT EXISTS (SELECT FROM ledger_unanswered WHERE channel_id = %(channel_id)s AND key = %(key)s)
    OR EXISTS (SELECT FROM ledger_unanswered
               WHERE channel_id = %(channel_id)s AND content_key = %(content_key)s) AS is_noted
