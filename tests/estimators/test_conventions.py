"""scikit-learn's own checks. All of them run once for each shared base, and those of the API for every family."""

import pytest
from sklearn.base import is_classifier
from sklearn.utils.estimator_checks import parametrize_with_checks
from zoo import ESTIMATORS, WHOLE_GRID, tasks_tried, with_known

from tsk_edge.training.sparse import growth

pytestmark = pytest.mark.slow

ONE_FOR_EACH_BASE = [
    ("sparse", "classification"),
    ("sparse", "regression"),
    ("ayatsk", "classification"),
    ("admtsk", "regression"),
    ("htsk", "regression"),
    ("mhtsk", "classification"),
    ("dg-tsk", "classification"),
]
IN_FULL = list(ESTIMATORS) if WHOLE_GRID else ONE_FOR_EACH_BASE
API_ONLY = [
    (family, task) for family, task in ESTIMATORS if task in tasks_tried(family) and (family, task) not in IN_FULL
]
NEED_A_GOOD_FIT = {
    "check_class_weight_classifiers",
    "check_classifiers_classes",
    "check_classifiers_train",
    "check_regressors_train",
}


def small(family, task):
    return with_known(ESTIMATORS[family, task], epochs=3, cv=2, max_rules=2 if family == "sparse" else None)


def expected_failures(estimator):
    reason = (
        "float32 Adam, on shuffled batches and drawn rows, does not give repeated and weighted rows one model to 1e-7"
    )
    return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}


@parametrize_with_checks(
    [small(*case) for case in IN_FULL], expected_failed_checks=expected_failures, xfail_strict=True
)
def test_all_checks(estimator, check, monkeypatch):
    if check.func.__name__ not in NEED_A_GOOD_FIT:
        monkeypatch.setattr(
            growth.Effort, "for_rows", lambda effort, n_rows: effort._replace(steps=10)
        )  # what few epochs are to the other families
    elif is_classifier(estimator) and "epochs" in estimator.get_params():
        estimator = with_known(type(estimator), epochs=60)
    check(estimator)


if API_ONLY:

    @parametrize_with_checks([small(*case) for case in API_ONLY], legacy=False)
    def test_the_checks_of_the_api(estimator, check):
        check(estimator)


def test_every_shared_base_takes_all_checks():
    checked = {base for case in ONE_FOR_EACH_BASE for base in ESTIMATORS[case].__mro__}
    for base in {base for estimator in ESTIMATORS.values() for base in estimator.__mro__} - checked:
        assert len({family for (family, _), kind in ESTIMATORS.items() if issubclass(kind, base)}) == 1, base
