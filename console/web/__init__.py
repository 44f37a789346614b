"""From the web server to Django's views: the RSGI and WSGI applications, and the middleware.

It may import `api`, `doors` and `pages.common`. Settings and commands name it.
"""
