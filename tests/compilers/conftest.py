from tests.hotspots.conftest import compiled, tools  # noqa: F401
