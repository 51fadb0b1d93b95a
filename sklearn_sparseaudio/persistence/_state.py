"""The state of this package's estimators: what they declare, and how an older one catches up.

A class declares each fitted attribute in an annotation, where ``Annotated[np.ndarray, "atoms
features"]`` also names the axes. It may have a `state_version` and an `upgrade_state`.
"""

import inspect
from functools import cache
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from ._graph import State
from ._refusal import Refusal

# What scikit-learn itself keeps on an estimator.
_COMMON = {
    "n_features_in_": int,
    "feature_names_in_": np.ndarray,
    "_metadata_request": Any,
    "_sklearn_output_config": dict,
}
_SCALARS: dict[Any, Any] = {int: Integral, float: Real, bool: bool | np.bool_}


def state_version(kind: type) -> int:
    """Return the version of the state that a class now has."""
    return getattr(kind, "state_version", 1)


def defaults(kind: type) -> State:
    """Return a class's parameters with their defaults, which may be `inspect.Parameter.empty`."""
    return {name: p.default for name, p in _parameters(kind).items()}


def upgraded(kind: Any, state: State, version: int) -> State:
    """Turn the attributes that a file holds for one object into those of today's class."""
    if version > state_version(kind):
        raise Refusal(
            f"its {kind.__name__} has the newer version {version}, and this release reads up to "
            f"version {state_version(kind)}. Upgrade sklearn-sparseaudio"
        )
    if version < state_version(kind):
        state = kind.upgrade_state(state, version)
    absent = {n: d for n, d in defaults(kind).items() if d is not inspect.Parameter.empty}
    if _is_fitted(state):
        absent |= {n: None for n, hint in _declared(kind).items() if NoneType in _choices(hint)}
    return state | {name: value for name, value in absent.items() if name not in state}


def check_state(kind: type, state: State) -> None:
    """Refuse attributes that differ from what the class declares."""
    parameters, declared = _parameters(kind), _declared(kind)
    hints = _COMMON | declared
    if extra := sorted(state.keys() - parameters.keys() - hints.keys()):
        raise Refusal(
            f"its {kind.__name__} has attributes that the class lacks: {', '.join(extra)}"
        )
    required = [*parameters, *(declared if _is_fitted(state) else ())]
    if missing := [name for name in required if name not in state]:
        raise Refusal(f"its {kind.__name__} lacks {', '.join(missing)}")
    sizes: dict[str, int] = {}
    for name, hint in hints.items():
        if name in state and (fault := _fault(state[name], hint, sizes)):
            raise Refusal(f"in its {kind.__name__}, {name} {fault}")


@cache
def _parameters(kind: type) -> dict[str, inspect.Parameter]:
    parameters = inspect.signature(kind).parameters
    return {n: p for n, p in parameters.items() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}


@cache
def _declared(kind: type) -> State:
    """Return the annotations of the fitted attributes, but for those that properties compute."""
    hints = get_type_hints(kind, include_extras=True)
    return {
        name: hint
        for name, hint in hints.items()
        if name.endswith("_")
        and name not in _COMMON
        and not isinstance(getattr(kind, name, None), property)
    }


def _is_fitted(state: State) -> bool:
    return any(name.endswith("_") for name in state)


def _choices(hint: Any) -> tuple[Any, ...]:
    """Split a union. The axes of an annotated union go to each of its members."""
    if get_origin(hint) is Annotated:
        inner, axes = get_args(hint)
        return tuple(c if c is NoneType else Annotated[c, axes] for c in _choices(inner))
    if get_origin(hint) in (Union, UnionType):
        return tuple(choice for member in get_args(hint) for choice in _choices(member))
    return (hint,)


def _fault(value: Any, hint: Any, sizes: dict[str, int]) -> str | None:
    """Say how a value departs from its annotation. `sizes` gathers the lengths of named axes."""
    faults = []
    for choice in _choices(hint):
        if (fault := _fault_against(value, choice, sizes)) is None:
            return None
        faults.append(fault)
    return faults[0]


def _fault_against(value: Any, hint: Any, sizes: dict[str, int]) -> str | None:
    kind, arguments = get_origin(hint) or hint, get_args(hint)
    if kind is Any:
        return None
    if kind is Annotated:
        return _fault(value, arguments[0], sizes) or _shape_fault(value, arguments[1], sizes)
    if kind is Literal:
        return None if value in arguments else f"is not one of {arguments}"
    if not isinstance(value, _SCALARS.get(kind, kind)):
        return f"has the type {type(value).__name__} where {kind.__name__} belongs"
    if isinstance(value, np.ndarray | float | np.floating):
        return (
            "holds NaN" if np.asarray(value).dtype.kind in "fc" and np.isnan(value).any() else None
        )
    if kind is tuple and arguments and arguments[-1] is not ...:
        if len(value) != len(arguments):
            return f"has {len(value)} items where {len(arguments)} belong"
        items = list(zip(value, arguments, strict=True))
    elif kind is dict and arguments:
        items = [(item, arguments[1]) for item in value.values()]
    else:
        items = [(item, arguments[0]) for item in value] if arguments else []
    # The items of a list may differ in size, so an axis that only they name binds none of them.
    return next(filter(None, (_fault(*item, dict(sizes)) for item in items)), None)


def _shape_fault(value: Any, axes: str, sizes: dict[str, int]) -> str | None:
    shape = value.shape if isinstance(value, np.ndarray) else (len(value),)
    if len(shape) != len(axes.split()):
        return f"has the shape {shape} where ({', '.join(axes.split())}) belongs"
    for axis, size in zip(axes.split(), shape, strict=True):
        if size != (expected := int(axis) if axis.isdigit() else sizes.setdefault(axis, size)):
            return f"has the length {size} where {expected} belongs ({axis})"
    return None
