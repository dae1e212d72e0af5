"""Print a Markdown table of tidycv's time and memory, and its ratio to the fastest peer, at three sizes."""

import argparse
from concurrent.futures import ProcessPoolExecutor

from benchmarks.measure import PATIENCE, Measurement, measure
from benchmarks.workloads import WORKLOADS


def _cell(found: Measurement, goal: int) -> str:
    text = f"{found.seconds * 1e3:,.{2 if found.seconds < 1e-3 else 1 if found.seconds < 0.1 else 0}f} ms"
    if not found.peers:
        return text
    peer = min(found.peers.values())
    ratio = min(peer, PATIENCE) / found.seconds if peer == float("inf") else peer / found.seconds
    shown = f"{'>' * (peer == float('inf'))}{ratio:,.{1 if ratio < 10 else 0}f}x"
    return f"{text}, {shown}" if ratio >= goal else f"{text}, **{shown}**"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="run only the workloads whose name holds one of these")
    parser.add_argument("--alone", action="store_true", help="skip the peers")
    options = parser.parse_args()
    print("| workload | usual rows | fastest peer | small | usual | 10 x usual | MB usual | MB 10 x |")
    print("| --- | --: | --- | --: | --: | --: | --: | --: |")
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for name, workload in WORKLOADS.items():
            if options.names and not any(part in name for part in options.names):
                continue
            found = [pool.submit(measure, name, n, not options.alone).result() for n in workload.sizes]
            peers = found[len(found) // 2].peers
            peer = min(peers, key=peers.__getitem__, default="none")
            times, memory = [_cell(one, workload.goal) for one in found], [f"{one.megabytes:,.0f}" for one in found]
            cells = [*times, *memory[1:]] if len(found) > 1 else ["", *times, "", *memory, ""]
            print(f"| {name} | {workload.usual:,} | {peer} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
