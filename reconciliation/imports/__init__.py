"""A provider's activity export, read as people save it and recorded as evidence."""
