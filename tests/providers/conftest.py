import pytest


@pytest.fixture(autouse=True)
def _no_aws(no_aws_but_the_tests_own):
    """For every test of a provider."""
