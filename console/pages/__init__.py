"""The console's pages, in a folder for each job, each with its own routes.

A view reads a form, calls one function of a lower layer and renders. Every folder imports `common`,
and two import `intent` for its words.
"""
