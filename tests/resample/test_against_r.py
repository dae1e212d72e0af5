from helpers import cases, checksum, quiet, r_data

import tidycv as tc


@cases("schemes")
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
