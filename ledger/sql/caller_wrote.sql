-- Whether this caller has recorded anything on the channel since a row.
SELECT EXISTS (
    SELECT FROM ledger_intent WHERE service_id = %(service_id)s AND id > %(after)s
       AND CASE WHEN channel_id = %(channel_id)s THEN caller = %(caller)s AND run_id = %(run_id)s END
) AS wrote
