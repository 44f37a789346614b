"""Telling people in time, through the ledger itself."""
