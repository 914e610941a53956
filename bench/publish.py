"""Merges runs into bench/results.json, and writes the docs' tables and chart from that file.

A page asks for a section of the report with `<!-- bench: DEVICE SECTION -->`, and ends it with `<!-- end -->`.
"""

import argparse
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from . import chart, report, results

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "bench" / "results.json"
_BLOCK = re.compile(r"(<!-- bench: (\w+) (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def generated(published: Sequence[results.Result]) -> dict[Path, str]:
    """What each file should hold. For each device it shows the machine that has the most rows."""
    machines = {machine.device: machine for machine in reversed(report.machines(published))}

    def fill(block: re.Match[str]) -> str:
        start, device, section, end = block.groups()
        text = report.SECTIONS[section](machines[device]) if device in machines else ""
        return f"{start}{text or 'Not measured.'}\n{end}"

    pages = {page: page.read_text() for page in sorted(ROOT.glob("docs/*.md"))}
    files = {page: _BLOCK.sub(fill, text) for page, text in pages.items() if _BLOCK.search(text)}
    return files | {RESULTS: results.to_json(published), ROOT / "docs/performance.svg": chart.draw(machines["cuda"])}


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.publish", description=__doc__)
    parser.add_argument("runs", nargs="*", type=Path, metavar="JSON", help="what `python -m bench` wrote, oldest first")
    runs = parser.parse_args().runs
    if absent := [str(run) for run in runs if not run.is_file()]:
        parser.error(f"there is no file {', '.join(absent)}")
    published = results.read(RESULTS)
    for result in (result for run in runs for result in results.read(run)):
        if results.passed(result):
            published = results.merge(published, {key: value for key, value in result.items() if key != "steps"})
        else:
            print(f"left out: {report.line(result)}", file=sys.stderr)
    for path, text in generated(published).items():
        results.write_atomically(path, text)


if __name__ == "__main__":
    main()
