from itertools import count

import pytest
from django.db import OperationalError, connection

from tests.support.team import problem


def answers_when_it_goes(request):
    """What is answered if the database goes before the first query, the second, and so on."""
    request()
    for last in count():
        queries = count()

        def go_away(execute, sql, *rest, queries=queries, last=last):
            # The test's own transaction has to survive.
            if "SAVEPOINT" not in sql and next(queries) >= last:
                raise OperationalError
            return execute(sql, *rest)

        with connection.execute_wrapper(go_away):
            answer = request()
        if next(queries) <= last:
            return
        yield answer


@pytest.fixture
def row(team):
    intent = team.unknown()
    team.support.find(intent, "inconclusive")
    assert team.support.decide(intent, "resend_at_risk").status_code < 300
    return intent


@pytest.mark.parametrize("path", ["/intents/{}", "/intents", "/decisions", "/audit", "/inbox"])
def test_the_api_says_try_again_wherever_the_database_goes(team, row, path):
    answers = list(answers_when_it_goes(lambda: team.owner.get(path.format(row))))
    assert {problem(answer) for answer in answers} == {(503, "unavailable")}
    assert all(answer["Retry-After"] for answer in answers)


@pytest.mark.parametrize("path", ["/", "/intents/{}/", "/approvals/"])
def test_a_page_says_so_wherever_the_database_goes(team, row, path):
    answers = answers_when_it_goes(lambda: team.owner.browser.get(path.format(row)))
    assert {answer.status_code for answer in answers} == {503}
