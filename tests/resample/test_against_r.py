import pytest
from helpers import checksum, quiet, r_data, recorded

import tidycv as tc


@pytest.mark.parametrize("case", recorded("schemes") + recorded("three_way"), ids=lambda case: case["fun"])
def test_same_seed_gives_rs_rows(case):
    data, args, side = r_data(case["data"]), dict(case["args"]), case["side"]
    if "y" in args:
        drawn = getattr(tc.caret, case["fun"])(data[args.pop("y")], **args)
        parts = drawn if side == "list" else [drawn]
    else:
        with quiet():
            drawn = getattr(tc, case["fun"])(data, **args)
        if side.endswith("_idx"):
            parts = [getattr(drawn, side)]
        else:
            parts = [cell.idx for cell in (drawn.values() if side == "parts" else drawn[side])]
    assert [checksum(rows) for rows in parts] == case["sums"]
