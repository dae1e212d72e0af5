from types import SimpleNamespace

import tidycv as tc


def test_diamonds_load_from_a_path_with_brackets(tmp_path, monkeypatch):
    first, path = tc.datasets.diamonds()[:3], tmp_path / "env[1]" / "diamonds.csv"
    path.parent.mkdir()
    first.write_csv(path)
    monkeypatch.setattr(tc.datasets, "distribution", lambda name: SimpleNamespace(locate_file=lambda file: path))
    assert tc.datasets.diamonds().equals(first)
