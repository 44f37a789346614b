"""One module for each command.

Each builds on `console.management.base`.
"""
