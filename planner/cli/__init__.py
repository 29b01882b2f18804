"""The command line."""

import argparse
import sys


def main() -> None:
    parser = argparse.ArgumentParser(prog="xeplan")
    parser.add_argument("command")
    parser.add_argument("file")
    for flag in ("--llvm", "--level", "--chip", "-o"):
        parser.add_argument(flag)
    for flag in ("--json", "--long-vectors", "--replan"):
        parser.add_argument(flag, action="store_true")
    args = vars(parser.parse_args())
    from pathlib import Path

    from xeplan.planner import api

    command, file, out, as_json = (args.pop(key) for key in ("command", "file", "o", "json"))
    result = getattr(api, command)(Path(file), **{k: v for k, v in args.items() if v})
    sys.stderr.write(result.summary)
    if result.text and out:
        Path(out).write_text(result.text)
    print(result.report.model_dump_json() if as_json else "" if out else result.text)
    sys.exit(result.report.exit_status)
