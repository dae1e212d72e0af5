import pytest

import tidycv as tc


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.tidycv"


@pytest.fixture
def reloaded(path):
    def reload(thing, **options):
        tc.save(thing, path)
        return tc.load(path, **options)

    return reload
