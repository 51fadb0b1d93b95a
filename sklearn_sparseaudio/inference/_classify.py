"""One label for each clip, which may be that it is none of the classes."""

from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

from ..audio import CheckedClip, Clip
from ..classification import rejection_threshold
from ._labeller import UNKNOWN
from ._many import for_each_clip
from ._model import ModelView

_BATCH_CLIPS = 32


class Verdict(NamedTuple):
    """What `classify` says of a clip.

    Attributes
    ----------
    label : object or None
        One of the model's classes, `UNKNOWN`, or None for silence.
    probability : float or None
        That of the likeliest class, also where the label is `UNKNOWN`. None for silence, and from
        a model that gives no probabilities.

    Examples
    --------
    >>> from sklearn_sparseaudio import Verdict
    >>> Verdict("bell", 0.9)._asdict()
    {'label': 'bell', 'probability': 0.9}
    """

    label: Any
    probability: float | None


def classify(
    model: Any,
    clips: Iterable[Clip],
    *,
    miss_rate: float = 0.05,
    return_errors: bool = False,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> list[Any]:
    """Label each clip with a class, as unknown, or as silence.

    Use it for new audio. Unlike ``model.predict``, it need not answer with one of the classes.

    Parameters
    ----------
    model : Pipeline
        Fitted, of any kind that `segment` takes. An anomaly detector says "normal" or "anomaly".
    clips : sequence of clips
        Paths, `Span` objects, ``(waveform, sr)`` pairs, or waveforms at the model's rate.
    miss_rate : float, default=0.05
        The share of new sounds of the known classes that may be called `UNKNOWN`. Higher rejects
        more foreign sound too, and 0 rejects none. Nor does a model that holds no held-out scores:
        one that ends in another library's classifier, or that comes from a file of format 1.
    return_errors : bool, default=False
        Whether a clip that cannot be read gets its ValueError in place of a record, so that the
        other results are kept. Otherwise one error names all such clips.
    n_jobs : int, default=None
        The number of threads, or of workers under `joblib.parallel_config`. -1 uses all.
    verbose : int, default=0
        Whether to show a progress bar on standard error.

    Returns
    -------
    list of Verdict
        A record with `label` and `probability` for each clip.

    See Also
    --------
    segment : A label for each moment of one recording.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_sparseaudio import classify, make_source_classifier, make_sources
    >>> data = make_sources(2, random_state=0)
    >>> model = make_source_classifier(random_state=0).fit(data.clips, data.target)
    >>> bell, _, hiss = make_sources(3, n_clips=1, random_state=1).clips
    >>> [each.label for each in classify(model, [bell, hiss, np.zeros(8000)])]
    ['bell', '(unknown)', None]
    """
    view = ModelView(model)
    view.check_gives_labels()
    return for_each_clip(
        partial(_verdicts, view, rejection_threshold(view.known_scores, miss_rate)),
        clips,
        view,
        batch_size=_BATCH_CLIPS,
        return_errors=return_errors,
        n_jobs=n_jobs,
        progress="Classifying" if verbose else None,
    )


def _verdicts(view: ModelView, threshold: float, clips: list[CheckedClip]) -> list[Verdict]:
    found = view.judge(clips, familiarity=threshold > -float("inf"))
    classes, verdicts = view.classes.tolist(), []
    for row, winner in enumerate(found.winners.tolist()):
        if not found.sounding[row]:
            verdicts.append(Verdict(None, None))
            continue
        foreign = found.familiarity is not None and found.familiarity[row] < threshold
        chance = None if found.probabilities is None else float(found.probabilities[row, winner])
        verdicts.append(Verdict(UNKNOWN if foreign else classes[winner], chance))
    return verdicts
