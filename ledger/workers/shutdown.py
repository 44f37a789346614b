"""Whether this process has been told to stop. Loops finish what is open, and start nothing new."""

import threading

stopping = threading.Event()
