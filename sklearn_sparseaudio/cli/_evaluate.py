"""``sparseaudio evaluate``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from . import _options as options
from ._console import printable, progress_bar, render_table
from ._options import Method, Rule

if TYPE_CHECKING:
    from ._scoring import Tally


def evaluate(
    context: typer.Context,
    data: Annotated[
        Path | None,
        typer.Argument(
            help=f"{options.DATA_HELP} By default, synthetic audio.", show_default=False
        ),
    ] = None,
    method: Annotated[Method | None, typer.Option(help="Evaluate only this method.")] = None,
    folds: Annotated[int, typer.Option(min=2, help="Folds, unless the list has its own.")] = 5,
    sr: options.Rate = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = -1,
    rule: options.RuleOption = options.DEFAULT_RULE,
    power: options.Power = options.DEFAULT_POWER,
    atoms: options.Atoms = options.DEFAULT_ATOMS,
    max_frames: Annotated[
        int,
        typer.Option(
            min=1, help="Single frames to score, evenly spaced.", rich_help_panel="Frame method"
        ),
    ] = 10_000,
    root: options.Root = None,
    label_column: options.LabelColumn = None,
    group_column: options.GroupColumn = None,
    encoding: options.Encoding = None,
) -> None:
    """Cross-validate both methods without leakage, and print accuracy per rule and per class."""
    options.wants_frames(context, method)

    from ._dataset import Dataset
    from ._models import make_model
    from ._scoring import Tally, frame_strides, predict_frames
    from ._splits import make_folds

    dataset = Dataset.load(
        data, sr, root=root, label_column=label_column, group_column=group_column, encoding=encoding
    )
    splits, notes = make_folds(dataset, folds)
    if data is None:
        print("The audio is synthetic, and easier than real sound. Name a folder to use your own.")
    print("\n".join(map(printable, [dataset.describe(), *notes])), flush=True)

    by_clip = {each: Tally() for each in Method if method in (None, each)}
    by_frame = {each: Tally() for each in Rule if Method.frames in by_clip}
    strides: dict[str, int] = {}
    with progress_bar(keep=True) as progress:
        task = progress.add_task("Evaluating", total=len(splits) * (len(by_clip) + len(by_frame)))
        for fold in splits:
            test = fold.test.in_pieces(dataset.sr)
            for each, tally in by_clip.items():
                train = fold.train.in_pieces(dataset.sr) if each is Method.pooled else fold.train
                model = make_model(
                    each, sr=dataset.sr, rule=rule, power=power, atoms=atoms, seed=seed, jobs=jobs
                ).fit(train.clips, train.target)
                tally.add(test.target, model.predict(test.clips))
                progress.advance(task)
                if each is Method.frames:
                    strides = frame_strides(dataset, model[0].hop_length_ / dataset.sr, max_frames)
                    for scored, truth, predicted in predict_frames(model, fold.test, strides, jobs):
                        by_frame[scored].add(truth, predicted)
                        progress.advance(task)

    columns = {f"frame\n{each.name.upper()}": tally for each, tally in by_frame.items()}
    columns |= {f"clip\n{each}": tally for each, tally in by_clip.items()}
    print("\nAccuracy in %\n" + _table(dataset.classes, columns))
    if by_frame:
        sample = " (an evenly spaced sample)" if max(strides.values()) > 1 else ""
        print(f"frame: single frames{sample}, by each rule of the frame method.")
    methods = {
        Method.frames: f"frame dictionaries ({rule.name.upper()})",
        Method.pooled: "pooled codes",
    }
    print(f"clip: whole clips, by {' and by '.join(methods[each] for each in by_clip)}.")
    if by_frame:
        print(options.describe_frames(power, atoms))


def _table(classes: list[str], columns: dict[str, "Tally"]) -> str:
    def percent(value: float | None) -> str:
        return "-" if value is None else f"{value:.1f}"

    return render_table(
        ["class", *columns],
        (
            [name, *(percent(tally.accuracy(name)) for tally in columns.values())]
            for name in classes
        ),
        numeric=range(1, len(columns) + 1),
        footer=["mean", *(percent(tally.mean()) for tally in columns.values())],
    )
