"""What every page shares: the frame, forms, confirmations, errors and exports.

It imports no other folder of pages.
"""
