"""The reads that pages and the API share: what an actor may see, search, and paging.

It imports no page or route.
"""
