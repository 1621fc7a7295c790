"""The commands' options and help. Nothing here is slow to import."""

import argparse
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

from darts_tdg.cli.table_options import COLUMNS, GRID, SPELLING, TABLE
from darts_tdg.wording import flag

_LISTED = {"nargs": "+", "action": "extend", "metavar": "NAME"}
_EXIT_CODES = (
    "exit codes: 0 done, 1 a problem with the data, the model or a file, 2 a wrong command,\n"
    "3 status advises to check the data or fit again, 130 interrupted"
)
_EXAMPLES = {
    "compare": "load.csv --time date --target mw --horizon 24 --report report.html",
    "fit": "load.csv --time date --target mw --horizon 24 --out model.pt",
    "update": "model.pt new.csv",
    "forecast": "model.pt recent.csv --out forecast.csv",
    "status": "model.pt --report status.html",
    "undo": "model.pt",
    "demo": "",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}. See {self.prog} --help.\n")


def build_parser() -> argparse.ArgumentParser:
    """The parser of all commands."""
    examples = "\n".join(f"  darts-tdg {name} {rest}".rstrip() for name, rest in _EXAMPLES.items())
    parser = _Parser(
        prog="darts-tdg",
        description="Keep a forecasting model current without retraining it, and see if that pays.",
        epilog=f"examples:\n{examples}\n\n{_EXIT_CODES}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {version('darts-tdg')}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND", title="commands")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        own = commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            usage=f"darts-tdg {name} {_EXAMPLES[name]}".rstrip() + " [options]",
            epilog=_EXIT_CODES,
            allow_abbrev=False,
        )
        own.add_argument("-q", "--quiet", action="store_true", help="show no progress")
        return own

    compare = command("compare", "test prompts on the last months, beside retraining and simple baselines")
    compare.add_argument("--report", type=Path, metavar="FILE", help="also write an HTML report")
    _add_first_table(compare)
    test = compare.add_argument_group("the test")
    test.add_argument("--test-periods", type=_positive, metavar="N", help="default: about 6, to suit the data")
    test.add_argument(
        "--stride", type=_positive, metavar="N", help="steps between forecasts (default: for 5,000 forecasts at most)"
    )
    test.add_argument("--at", metavar="HH:MM", help="forecast at this local time of day; --stride then counts days")
    test.add_argument(
        "--metric",
        nargs="+",
        default=["mse"],
        metavar="NAME",
        help="mse (default), rmse, mae, mape, smape, wape, mase, rmsse, bias, correlation, pinball, interval_coverage "
        "or another of Darts'; the first decides the verdict",
    )
    test.add_argument("--pooled", action="store_true", help="let large series weigh most (default: each counts alike)")
    test.add_argument("--skip", nargs="+", default=[], metavar="ROW", help="methods to leave out, such as retrained")
    test.add_argument(
        "--rival", nargs="+", default=[], metavar="CLASS", help="a zero-shot model to add, such as Chronos2Model"
    )

    fit = command("fit", "train a model, which remembers the columns and options")
    fit.add_argument("--out", type=Path, required=True, metavar="MODEL", help="where to save the model")
    _add_first_table(fit)

    update = command("update", "learn from new data in seconds; a failure leaves the model as it was")
    update.add_argument("model", type=Path, help="a model that `darts-tdg fit` or Python saved")
    update.add_argument("data", type=Path, help=f"{TABLE}; rows that the model has seen are passed over")
    update.add_argument("--out", type=Path, metavar="MODEL", help="where to save it (default: in its place)")
    _add_later_table(update)

    forecast = command("forecast", "forecast the steps after each series' last value")
    forecast.add_argument("model", type=Path, help="a model that `darts-tdg fit` or Python saved")
    forecast.add_argument("data", type=Path, nargs="?", help=f"{TABLE} (default: what the model saw last)")
    forecast.add_argument("--out", type=Path, metavar="FILE", help="a CSV or Parquet file (default: standard output)")
    _add_later_table(forecast)

    status = command("status", "show how the model has done since its fit, and whether to fit again")
    status.add_argument("model", type=Path, help="a model that `darts-tdg fit` or Python saved")
    status.add_argument("--json", action="store_true", help="print everything as JSON")
    status.add_argument("--report", type=Path, metavar="FILE", help="also write an HTML report")

    undo = command("undo", "bring back the model that the last fit or update replaced")
    undo.add_argument("model", type=Path, help="a model that `darts-tdg fit` or `update` saved")

    demo = command("demo", "run a comparison on a generated drifting series")
    demo.add_argument("--months", type=_positive, default=20, metavar="N", help="months to train on (default: 20)")
    demo.add_argument("--plot", type=Path, default=Path("demo.png"), metavar="FILE", help="default: demo.png")
    demo.add_argument("--report", type=Path, default=Path("demo.html"), metavar="FILE", help="default: demo.html")
    return parser


def _add_first_table(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, help=TABLE)
    _add_group(parser, "the columns", {name: _LISTED | options for name, options in COLUMNS.items()} | GRID)
    model = parser.add_argument_group("the model")
    model.add_argument("--horizon", type=_positive, metavar="N", help="steps to forecast (default: 24 if hourly)")
    model.add_argument("--gap", type=_not_negative, metavar="N", help="steps to skip before the horizon (default: 0)")
    model.add_argument("--period", help="how often it is updated, such as week or '2 months' (default: month)")
    model.add_argument(
        "--base",
        metavar="CLASS",
        help="a global Darts model, such as LightGBMModel or Chronos2Model (default: TiDEModel and boosted trees)",
    )
    model.add_argument("--holidays", metavar="PLACE", help="public holidays, such as US or AU-VIC")
    model.add_argument("--quantiles", nargs="+", type=float, metavar="Q", help="calibrated ones, such as 0.1 0.5 0.9")
    model.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")
    _add_accelerator(model)
    _add_group(parser, "if a message asks for it", SPELLING)


def _add_later_table(parser: argparse.ArgumentParser) -> None:
    _add_accelerator(parser)
    columns = {name: _LISTED | options | {"required": False} for name, options in COLUMNS.items()}
    _add_group(
        parser, "the columns, if the model does not know them", columns | {"wide": GRID["wide"] | {"default": None}}
    )
    _add_group(parser, "if this file is spelled unlike the first", SPELLING)


def _add_accelerator(parser: Any) -> None:
    parser.add_argument(
        "--accelerator", choices=["cpu", "gpu"], help="default: cpu, but any GPU for a foundation model"
    )


def _add_group(parser: argparse.ArgumentParser, title: str, options: dict[str, dict[str, Any]]) -> None:
    group = parser.add_argument_group(title)
    for name, settings in options.items():
        group.add_argument(flag(name), **settings)


def _not_negative(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number of 0 or more, received {text!r}")
    return int(text)


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, received {text!r}")
    return int(text)
