"""What providers are built from."""
