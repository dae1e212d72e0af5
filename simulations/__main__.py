"""Print a Markdown table of nominal and actual rates for each subject."""

import argparse
import importlib
from collections.abc import Sequence

from simulations.runner import HEADER, chosen, table_rows

# Each is a module of this package, with a list of `STUDIES`.
SUBJECTS = [
    "scores",
    "held_out",
    "coefficients",
    "robust",
    "terms",
    "predictions",
    "effects",
    "selection",
    "resampling",
    "races",
    "mixed",
    "smooths",
]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="run only the studies whose subject or name holds one of these")
    parser.add_argument("--runs", type=int, help="the number of runs, in place of each study's own")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args(arguments)
    studies = {
        subject: chosen(subject, importlib.import_module(f"simulations.{subject}").STUDIES, options.names)
        for subject in SUBJECTS
    }
    if not any(studies.values()):
        parser.error(f"no study matches {options.names}; the subjects are {', '.join(SUBJECTS)}")
    for subject in filter(studies.get, SUBJECTS):
        print(f"\n## {subject}\n\n{HEADER}")
        for study in studies[subject]:
            rows = table_rows(study._replace(runs=options.runs or study.runs), options.seed)
            print(*rows, sep="\n", flush=True)


if __name__ == "__main__":
    main()
