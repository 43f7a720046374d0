"""Lets the processes of one test run share the models that they fit."""

import os
import pickle
import tempfile
from functools import cache, wraps
from hashlib import sha256
from pathlib import Path

# The first process makes the folder and removes it as it ends. Its workers inherit the name.
if "TSK_EDGE_SHARED_FITS" not in os.environ:
    _folder = tempfile.TemporaryDirectory()
    os.environ["TSK_EDGE_SHARED_FITS"] = _folder.name
FOLDER = Path(os.environ["TSK_EDGE_SHARED_FITS"])


def once_in_a_run(fit):
    """As functools.cache, for all processes."""

    @cache
    @wraps(fit)
    def shared(*arguments, **options):
        path = FOLDER / sha256(repr((fit.__module__, fit.__name__, arguments, options)).encode()).hexdigest()
        if path.exists():
            return pickle.loads(path.read_bytes())
        result, draft = fit(*arguments, **options), FOLDER / str(os.getpid())
        draft.write_bytes(pickle.dumps(result, protocol=5))  # in which read-only arrays stay so
        draft.replace(path)
        return result

    return shared
