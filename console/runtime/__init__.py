"""Running Onceward on one machine: its home, its database and its processes."""
