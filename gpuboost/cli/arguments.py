"""The commands and their options."""

from argparse import ArgumentParser, ArgumentTypeError
from typing import NoReturn

import gpuboost
from gpuboost.cli.messages import say
from gpuboost.device import DEVICE_PATTERN


class Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        say(f"error: {message}. See {self.prog} --help.")
        self.exit(2)


def make_parser() -> Parser:
    parser = Parser(prog="gpuboost", description="Boosting for CSV and Parquet files.")
    parser.add_argument("--version", action="version", version=f"gpuboost {gpuboost.__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    fit, predict, explain, export, check = (
        commands.add_parser(name, help=summary, description=summary)
        for name, summary in {
            "fit": "Fit a model to a table, and save it.",
            "predict": "Write a prediction, and any probabilities, for each row.",
            "explain": "Write what each column adds to each row's raw score.",
            "export": "Write a model as ONNX.",
            "check": "Fit made-up rows on the best device, and compare a GPU with the CPU.",
        }.items()
    )
    for command in predict, explain, export:
        command.add_argument("model", help="a file from gpuboost fit, or from model.save")
    for command in fit, predict, explain:
        command.add_argument("table", help="a CSV or Parquet file, or - for standard input")

    fit.add_argument("--target", required=True, metavar="COLUMN", help="the column to predict")
    fit.add_argument("-o", "--output", required=True, metavar="FILE", help="such as model.zip")
    fit.add_argument(
        "--task", choices=["classification", "regression"], help="default: as the target suggests"
    )
    _add_columns(fit, "--drop", "a column to leave out")
    _add_columns(fit, "--categorical", "a column whose numbers stand for categories")
    fit.add_argument("--seed", type=int, default=0, help="default: %(default)s")
    fit.add_argument("--time-limit", type=float, metavar="SECONDS", help="then no round starts")

    for command in predict, explain:
        command.add_argument(
            "-o",
            "--output",
            default="-",
            metavar="FILE",
            help="Parquet if it ends in .parquet, or else CSV; default: standard output",
        )
        _add_columns(command, "--keep", "a column to copy to the output")
    export.add_argument("-o", "--output", required=True, metavar="FILE", help="such as model.onnx")
    check.add_argument("--rows", type=int, default=100_000, help="default: %(default)s")
    check.add_argument("--rounds", type=int, default=100, help="default: %(default)s")

    for command in fit, predict, explain:
        command.add_argument("--encoding", help="of a CSV file, such as cp1252; default: UTF-8")
    for command in fit, predict, check:
        command.add_argument(
            "--device", type=_device, default="auto", help="auto (default), cpu, cuda or cuda:N"
        )
    return parser


def _add_columns(command: ArgumentParser, flag: str, what: str) -> None:
    command.add_argument(
        flag, action="append", default=[], metavar="COLUMN", help=f"{what}; may be repeated"
    )


def _device(text: str) -> str:
    if not DEVICE_PATTERN.fullmatch(text):
        raise ArgumentTypeError("must be auto, cpu, cuda or cuda:N")
    return text
