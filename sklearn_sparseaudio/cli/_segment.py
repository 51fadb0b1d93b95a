"""``sparseaudio segment``."""

from functools import partial
from typing import Annotated

import typer

from . import _options as options
from ._console import on_terminal
from ._output import check_outputs


def segment(
    model_file: options.ModelFile,
    paths: options.Paths,
    style: options.EventStyle = None,
    output: options.EventOutput = None,
    window: Annotated[
        float | None, typer.Option(min=0.001, max=60, help="Seconds of sound behind each decision.")
    ] = None,
    silence_db: Annotated[
        float,
        typer.Option(min=1, help="Decibels under the loudest moment at which silence begins."),
    ] = 60,
    miss_rate: options.MissRate = 0.05,
    picture: options.Picture = None,
    start: options.PictureStart = 0,
    end: options.PictureEnd = None,
    jobs: options.Jobs = -1,
    force: options.Force = False,
) -> None:
    """Give each moment one label: a class, unknown or silence."""
    from ..inference import ModelView, for_each_clip, segment
    from ._event_output import EventOutput, Picture
    from ._inputs import Recordings
    from ._models import open_model

    recordings = Recordings(paths)
    check_outputs([output if output == picture else None, picture], force=force)
    table = EventOutput(recordings, style, output, force=force)
    drawing = Picture(picture, recordings, start, end)
    model = open_model(model_file, recordings.threads_per_file(jobs), miss_rate=miss_rate)
    (view := ModelView(model)).check_gives_labels()
    several = len(recordings.files) > 1
    timeline = partial(
        segment,
        model,
        window=window,
        silence_db=silence_db,
        miss_rate=miss_rate,
        verbose=on_terminal() and not several,
    )
    results = for_each_clip(
        partial(map, timeline),
        recordings.files,
        view,
        return_errors=True,
        n_jobs=jobs,
        progress="Segmenting" if on_terminal() and several else None,
    )
    segments = recordings.succeeded(results)
    table.write(segments, name_file=False)
    drawing.draw(segments)
    recordings.report_problems()
