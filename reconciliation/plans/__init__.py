"""Bulk plans: a frozen list, one approval, and a run in stages through the same gate."""
