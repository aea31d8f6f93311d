"""Run MXNet programs on ndgrad, see whether they would run, pack images for them, or describe this installation."""

import argparse
import signal
import sys

from ndgrad._switch.check import check
from ndgrad._switch.im2rec import add_arguments, im2rec
from ndgrad._switch.info import info
from ndgrad._switch.run import run


def _main(given: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m ndgrad", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    running = commands.add_parser("run", help="run a program, with ndgrad as its mxnet")
    running.add_argument("-m", dest="is_module", action="store_true", help="it is a module, not a script")
    running.add_argument("program", help="whatever follows it is passed on")
    checking = commands.add_parser("check", help="list the MXNet names and operators that ndgrad lacks")
    checking.add_argument("paths", nargs="+", metavar="PATH", help="Python source, a -symbol.json, or a folder")
    add_arguments(commands.add_parser("im2rec", help="list a folder's images, or pack them into RecordIO files"))
    commands.add_parser("info", help="show versions, threads and GPUs, and why a GPU is unusable")
    own = 2 + (given[1:2] == ["-m"]) if given[:1] == ["run"] else len(given)
    options = parser.parse_args(given[:own])
    if options.command != "run":
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # so that `| head` ends it quietly
    if options.command == "check":
        sys.exit(check(options.paths))
    elif options.command == "im2rec":
        im2rec(options)
    elif options.command == "info":
        info()
    else:
        run(options.program, given[own:], options.is_module)


if __name__ == "__main__":
    _main(sys.argv[1:])
