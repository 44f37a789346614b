"""What happened: channels, intents, attempts, permits, dispatch and history."""
