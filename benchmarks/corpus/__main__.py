"""Times the kernels of public projects under Tritium and under the installed Triton.

python -m tritium --simulate cuda:90 -m benchmarks.corpus record CASES liger    # with the project on PYTHONPATH
python -m benchmarks.corpus record CASES inductor                               # needs a GPU, and transformers
python -m benchmarks.corpus run CASES --json results.json                       # needs a GPU, and no project
python -m benchmarks.corpus code CASES liger.norms:3 --into FOLDER              # the SASS of a row, with no GPU

A case holds the project's source, and is a pickle: keep it out of this repository, and run only your own.
"""

import argparse
import json
import os
from pathlib import Path

from benchmarks.corpus.records import SUFFIX


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", choices=["record", "run", "code"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="a project and some of its drivers; patterns of cases; or rows")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--seconds", type=float, default=600, help="what is not compiled by then is left out")
    parser.add_argument("--json", type=Path, help="where to save a run's results")
    parser.add_argument("--into", type=Path, default=Path(), help="where to write code")
    args = parser.parse_args()
    if args.command == "record":
        from benchmarks.corpus.recorder import record

        args.folder.mkdir(parents=True, exist_ok=True)
        record(args.names[0], args.names[1:], args.folder)
    elif args.command == "code":
        from benchmarks.corpus import code

        for case, index in (name.split(":") for name in args.names):
            code.write(args.folder / f"{case}{SUFFIX}", int(index), args.into)
    else:
        from benchmarks.corpus import report, runner

        paths = sorted({path for pattern in args.names or ["*"] for path in args.folder.glob(pattern + SUFFIX)})
        results = runner.run(paths, args.jobs, args.seconds)
        if args.json:
            args.json.write_text(json.dumps(results))
        print(*report.lines(results), sep="\n")


if __name__ == "__main__":
    main()
