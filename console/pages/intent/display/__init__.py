"""What a row's page shows. `overview` renders it, from the parts that the other modules gather.

It may import `wording`, `forms` and `message`, and changes no intent.
"""
