"""One row: the views that show it, decide, approve and reassign it, and their forms.

`display` gathers what its page shows, and `wording` has the sentences. Of the other pages, it may
import only `common`.
"""
