"""Everything running on sample data, against a local provider."""
