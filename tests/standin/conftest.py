from tests.standin.fixtures import standin  # noqa: F401
