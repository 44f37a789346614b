-- Spelt as in timeline.sql. It changes only with the first checkpoint after a promotion.
SELECT upper(lpad(to_hex(timeline_id), 8, '0')) FROM pg_control_checkpoint()
