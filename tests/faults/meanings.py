"""What the callers meant and saw. The judge and the people know it, and Onceward does not."""

import time
from collections import defaultdict


class Meanings:
    def __init__(self):
        # By content, when a caller began to mean it each time.
        self.began = defaultdict(list)
        self.refused_rows = set()

    def mean(self, *contents):
        for content in contents:
            self.began[content].append(time.time())

    def counts(self):
        return {content: len(times) for content, times in self.began.items()}

    def is_a_second_action(self, content, created_at, others_created_at):
        """Of a content's rows, only the first one after its caller meant it again."""
        return any(
            began <= created_at and not any(began <= at < created_at for at in others_created_at)
            for began in self.began[content][1:]
        )
