from tests.support.browsers import browser, page  # noqa: F401
