from helpers import recorded

from tidycv.core.text import collation_key, number_label

(R,) = recorded("others")


def test_text_sorts_as_in_r():
    assert sorted(sorted(R["sorted"]), key=collation_key) == R["sorted"]


def test_numbers_print_as_in_r():
    assert [number_label(x) for x in (1e5, 123456, 1e-4, 0.1 + 0.2, 1 / 3, -2.5, 1e15, 100, 0.001)] == R["labels"]
