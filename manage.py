#!/usr/bin/env python
"""The `onceward` command, for a checkout."""

from console.cli import main

if __name__ == "__main__":
    main()
