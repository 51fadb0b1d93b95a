"""Arguments and options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Method(StrEnum):
    frames = "frames"
    pooled = "pooled"


class Rule(StrEnum):
    sdr = "sdr"
    nnz = "nnz"
    sw = "sw"
    kl = "kl"


DEFAULT_RULE, DEFAULT_POWER, DEFAULT_ATOMS = Rule.sdr, 0.5, 100

DATA_HELP = "A folder with a subfolder or a file for each class, or a CSV list of paths and labels."


def wants_frames(context: typer.Context, method: Method | None) -> bool:
    """Whether an option of the frame method was given, which the other would ignore."""
    sources = map(context.get_parameter_source, ("rule", "power", "atoms"))
    given = any(source and source.name == "COMMANDLINE" for source in sources)
    if given and method is Method.pooled:
        raise typer.BadParameter("--rule, --power and --atoms do not apply to --method pooled.")
    return given


def describe_frames(power: float, atoms: int) -> str:
    """Name the settings of the frame method."""
    paper = "as in the paper" if power == 1 else "--power 1 gives the paper's spectra"
    return f"Frame method: {atoms} atoms per class, magnitudes to the power {power:g} ({paper})."


def _check_jobs(jobs: int) -> int:
    if jobs == 0:
        raise typer.BadParameter("use 1 or more, or -1 for all cores.")
    return jobs


ModelFile = Annotated[
    Path, typer.Argument(metavar="MODEL", help="A model file, from train or save_model.")
]
Jobs = Annotated[
    int, typer.Option("--jobs", "-j", callback=_check_jobs, help="Threads; -1 uses all cores.")
]
Force = Annotated[bool, typer.Option("--force", help="Replace files that exist.")]
Output = Annotated[
    Path | None, typer.Option("--output", "-o", help="Write to this file, not to standard output.")
]
Seed = Annotated[int, typer.Option(min=0, help="Seed for all random choices.")]
Rate = Annotated[
    int | None,
    typer.Option("--sr", help="Sample rate in Hz. By default, the lowest among the recordings."),
]

_FRAMES = "Frame method"
RuleOption = Annotated[
    Rule, typer.Option("--rule", help="How frames score the classes.", rich_help_panel=_FRAMES)
]
Power = Annotated[
    float,
    typer.Option(help="Exponent of the magnitudes; the paper has 1.", rich_help_panel=_FRAMES),
]
Atoms = Annotated[int, typer.Option(min=1, help="Atoms for each class.", rich_help_panel=_FRAMES)]

_LIST = "Label list"
Root = Annotated[
    Path | None,
    typer.Option(help="Where its paths start. By default, its own folder.", rich_help_panel=_LIST),
]
LabelColumn = Annotated[
    str | None, typer.Option(help="Heading of the labels.", rich_help_panel=_LIST)
]
GroupColumn = Annotated[
    str | None,
    typer.Option(help="Heading of the recordings that clips come from.", rich_help_panel=_LIST),
]
Encoding = Annotated[
    str | None, typer.Option(help="Text encoding, if not Unicode.", rich_help_panel=_LIST)
]
