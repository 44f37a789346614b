"""One row: its page, its message, and the forms that decide, approve and reassign it.

Of the other pages, it may import only `common`.
"""
