"""The published accuracies, in percent. Most are second-hand, from highFIS's documentation."""

from typing import Any, NamedTuple

Figures = tuple[float | None, float | None]  # the paper's, and highFIS's


class Claim(NamedTuple):
    family: str
    parameters: dict[str, Any]  # of ours
    folds: int  # 10 for ten-fold cross-validation, or 1 for a 70/30 split
    repeats: int
    figures: dict[str, Figures]


def ten_fold(family: str, repeats: int, parameters: dict[str, Any] | None = None, **figures: Figures) -> Claim:
    return Claim(family, parameters or {}, 10, repeats, figures)


def split(family: str, parameters: dict[str, Any] | None = None, **figures: Figures) -> Claim:
    """The papers take ten splits. One test row of Colon is worth five points, so we take thirty."""
    return Claim(family, parameters or {}, 1, 30, figures)


NONE: Figures = (None, None)
_LEAST_SQUARES = {"consequents": "ridge"}
_FIXED_SETS = {"epochs": 1, "learning_rate": 1e-9}
_AS_ADMTSK = {"n_mfs": 3, "mf_init": "grid", "epochs": 50}

CLAIMS = [
    ten_fold("ayatsk", 5, wine=(98.42, None), wdbc=(96.69, None), srbct=(98.33, None), leukemia=(None, 96)),
    ten_fold("ayatsk", 5, {"k": 10}, wine=(98.44, None), wdbc=(95.11, None), srbct=(98.83, None), leukemia=(None, 74)),
    split("mhtsk", colon=(88.95, 87.9), leukemia=(97.27, 95.0)),
    split("mhtsk", {"head_sampling": "relevance"}, colon=(88.95, 87.9), leukemia=(97.27, 95.0)),
    split("mhtsk", {"rule_extraction": True}, colon=NONE, leukemia=NONE),
    split("htsk", colon=(94.74, 79)),
    split("tsk", colon=NONE),  # their paper's figures are on other data
    split("logtsk", colon=NONE),
    split("hdfis-prod", colon=(87.89, 87.89), leukemia=(99.09, 97.27), srbct=(99.20, 98.0)),
    split("hdfis-prod", _LEAST_SQUARES | _FIXED_SETS, colon=(84.21, 84.74), leukemia=(98.64, 96.36)),
    split("hdfis-min", colon=(87.37, 87.89), leukemia=(99.09, 97.27)),
    split("hdfis-min", _LEAST_SQUARES, colon=(86.84, 84.74), leukemia=(98.18, 96.36)),
    ten_fold("dombitsk", 5, _AS_ADMTSK, colon=(None, 87.38), srbct=(None, 98.89)),
    ten_fold("admtsk", 5, colon=(86.33, 85.95), leukemia=(97.29, 97.14), srbct=(98.81, 98.89)),
    ten_fold("adatsk", 5, iris=(95.5, 94.67), wine=(98.7, 97.22), wdbc=(94.3, 94.20)),
    ten_fold("adatsk", 5, colon=(71.9, 87.3), leukemia=(80.0, None), srbct=(87.5, None)),
    ten_fold("adptsk", 3, colon=(82.46, 80.63), leukemia=(97.20, 95.24), srbct=(98.75, 98.89)),
    ten_fold("adptsk", 3, {"k": 0.6}, colon=(83.97, 84.44), leukemia=(97.32, 96.67)),
    ten_fold("adptsk", 3, {"k": 2}, colon=(77.30, 75.16), leukemia=(92.50, 86.49)),
    ten_fold("fsre-adatsk", 5, iris=(96.5, 96.4), wine=(97.3, 96.2), wdbc=(95.4, 95.3)),
    ten_fold("fsre-adatsk", 5, colon=(81.6, 86.0), leukemia=(93.4, 90.0)),
    ten_fold("dg-tsk", 10, iris=(96.8, 95.7), wine=(98.3, 97.7), wdbc=(96.2, 91.2)),
    ten_fold("dg-aletsk", 5, colon=(81.95, 86.95), leukemia=(92.43, 93.57), srbct=(95.00, 94.92)),
]

# The features and the rules that the gated families' papers keep.
KEPT = {
    "fsre-adatsk": {
        "iris": (2.1, 6.1),
        "wine": (6.3, 6.3),
        "wdbc": (6.2, 4.9),
        "colon": (9.0, 6.2),
        "leukemia": (11.5, 4.2),
    },
    "dg-tsk": {"iris": (2.3, 3.1), "wine": (8.0, 3.0), "wdbc": (5.0, 2.2)},
    "dg-aletsk": {"colon": (6.8, 6.4), "leukemia": (10.5, 5.1), "srbct": (15.6, 10.1)},
}
