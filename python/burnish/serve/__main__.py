"""The grammar of `burnish serve`, `burnish batch` and `burnish node`, which the command line hands over to this."""

import argparse
import os
import sys
from typing import NoReturn

from .._core import Error
from . import _require_extra, run_folder, serve
from ._options import Limits, Placement, UsageError

_ASSUME = "Batch even if the graph does not show that rows are independent"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see '{self.prog} --help'")


def _add_placement(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("replicas").add_argument
    add("--address", metavar="HOST:PORT", help="A cluster's head; by default, a Ray of its own on loopback")
    add("--device", default="auto", metavar="auto|cpu|cuda", help="auto takes GPUs if there are any")
    add("--replicas", type=int, metavar="N", help="By default one for each GPU, or on CPUs one for each machine")
    add("--operators", action="append", default=[], metavar="LIBRARY", help="A shared library of custom operators")


def _placement(given: argparse.Namespace) -> Placement:
    return Placement(given.address, given.device, given.replicas, tuple(map(os.path.abspath, given.operators)))


def _serve(words: list[str]) -> None:
    parser = _Parser("burnish serve", description="Serve engines over HTTP, with the Open Inference Protocol")
    parser.add_argument("engines", nargs="+", metavar="ENGINE", help="Each model is named after its file's stem")
    parser.add_argument("--host", default="127.0.0.1", help="The address to listen on (%(default)s)")
    parser.add_argument("--port", type=int, default=8000, metavar="N", help="0 takes a free one (%(default)s)")
    _add_placement(parser)
    group = parser.add_argument_group("limits, for each model")
    limits = {
        "max_batch": ("ROWS", "The most rows to join into one batch"),
        "max_delay": ("SECONDS", "How long to wait for a batch to fill while a replica is free"),
        "max_queue": ("N", "The most requests in progress; further ones get 503"),
        "max_request_bytes": ("BYTES", "The largest request; a larger one gets 413"),
        "timeout": ("SECONDS", "When a request gets 504"),
    }
    for name, (unit, text) in limits.items():
        default = getattr(Limits, name)
        flag = "--" + name.replace("_", "-")
        group.add_argument(flag, type=type(default), default=default, metavar=unit, help=f"{text} ({default})")
    group.add_argument("--assume-batchable", action="append", default=[], metavar="MODEL", help=_ASSUME)
    given = parser.parse_args(words)
    chosen = Limits(assume_batchable=tuple(given.assume_batchable), **{name: getattr(given, name) for name in limits})
    serve(given.engines, host=given.host, port=given.port, placement=_placement(given), limits=chosen)


def _batch(words: list[str]) -> None:
    parser = _Parser("burnish batch", description="Run an engine on every file in a folder, with Ray Data")
    parser.add_argument("engine", metavar="ENGINE")
    parser.add_argument("folder", metavar="FOLDER", help="JPEG, PNG or .npy files; or .npz files of inputs by name")
    parser.add_argument("-o", "--output", required=True, metavar="DIR", help="Gets a .npz of outputs for each file")
    parser.add_argument("--preprocess", metavar="RECIPE", help="Such as 'caffe crop=227'; by default the engine's own")
    parser.add_argument("--batch-size", type=int, default=32, metavar="ROWS", help="The most in one call (%(default)s)")
    parser.add_argument("--assume-batchable", action="store_true", help=_ASSUME)
    _add_placement(parser)
    given = parser.parse_args(words)
    outcomes = run_folder(
        given.engine,
        given.folder,
        given.output,
        preprocess=given.preprocess,
        batch_size=given.batch_size,
        assume_batchable=given.assume_batchable,
        placement=_placement(given),
    )
    failures = [f"{name}: {reason}" for name, reason in outcomes.items() if reason]
    if failures:
        print(*failures, sep="\n", file=sys.stderr)
        raise Error(f"{len(failures)} of the {len(outcomes)} files could not be run")
    print(f"wrote the outputs of {len(outcomes)} files to {given.output}", file=sys.stderr)


def _node(words: list[str]) -> None:
    parser = _Parser(
        "burnish node",
        description="Make this machine a node of a cluster, until it is stopped. Other options go to 'ray start'.",
        allow_abbrev=False,
    )
    parser.add_argument("--ip", required=True, help="The address at which the other nodes reach this one")
    parser.add_argument("--address", metavar="HOST:PORT", help="The head to join; without it, this is the head")
    given, rest = parser.parse_known_args(words)
    _require_extra()
    from ._cluster import run_node

    run_node(given.ip, given.address, rest)


def main() -> None:
    commands = {"serve": _serve, "batch": _batch, "node": _node}
    try:
        if len(sys.argv) < 2 or sys.argv[1] not in commands:
            raise UsageError(f"a command is needed: {', '.join(commands)}")
        commands[sys.argv[1]](sys.argv[2:])
    except Error as error:
        print(f"burnish: error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
