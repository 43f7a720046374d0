"""Errors that users can act on, and the wording they share."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches

_EXTRAS = {
    "train": {
        "torch",
        "sklearn",
        "scipy",
        "onnx",
        "jinja2",
        "typing_extensions",
        "joblib",
        "threadpoolctl",
        "pycparser",
    },
    "serve": {"starlette", "uvicorn", "h11", "prometheus_client"},
    "capture": {"serial"},
    "inspect": {"matplotlib", "jinja2"},
    "formats": {"python_calamine", "pyarrow", "arff", "scipy", "h5py", "sklearn"},
}


class TskEdgeError(ValueError):
    """Bad input or a failed check. The message is one line that names the cause."""


class MissingExtraError(ImportError):
    """An optional dependency is not installed."""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise TskEdgeError(problem)


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import of one of the extra's packages into its install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if package not in _EXTRAS[extra]:
            raise
        raise MissingExtraError(
            f'this needs {package}, from the [{extra}] extra: pip install ".[{extra}]", or the same on its wheel or URL'
        ) from None


@contextmanager
def without_warnings() -> Iterator[None]:
    """For a library's warnings that would tell our users nothing."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def quote(value: object) -> str:
    """Show a user's value on one short line, with control characters escaped."""
    text = repr(str(value))
    return text if len(text) <= 60 else f"{text[:56]}...{text[-1]}"


def listing(values: Sequence[object], most: int = 6) -> str:
    shown = ", ".join(map(quote, values[:most]))
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"


def suggest(word: str, choices: Iterable[str]) -> str:
    """The end of an error message: the nearest choice, or else the first few."""
    by_key = {choice.casefold(): choice for choice in choices}
    nearest = get_close_matches(word.casefold()[:100], by_key, n=1)
    return f"did you mean {quote(by_key[nearest[0]])}?" if nearest else f"there are {listing(list(by_key.values()))}"
