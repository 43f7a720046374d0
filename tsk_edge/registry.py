"""The model families. The estimators, the command line, storage and the test grid all go by this one table.

The family under the key NAME is described in families/NAME.py, with _ for -, as TITLEClassifier and TITLERegressor.
Only what must be known without torch stands here.
"""

from dataclasses import dataclass

TASKS = {"classification": "Classifier", "regression": "Regressor"}


@dataclass(frozen=True)
class Family:
    title: str
    chooses_its_size: bool = False
    # What the diagnostics advise, in the names of the family's own parameters.
    to_separate_rules: str = "a smaller n_mfs"
    to_widen_sets: str = "a larger sigma_scale"
    to_specialise_rules: str = "sigma_scale=0.25"

    def class_name(self, task: str) -> str:
        return self.title + TASKS[task]


_LEAVE_THE_GRID = "mf_init='kmeans' with sigma_scale=0.25"
FAMILIES = {
    "sparse": Family("SparseTSK", chooses_its_size=True),
    "ayatsk": Family(
        "AYATSK", to_separate_rules="mf_init='kmeans'", to_specialise_rules="mf_init='kmeans' with sigma_scale=0.1"
    ),
    "mhtsk": Family(
        "MHTSK",
        to_separate_rules="fcm_m=1.1",
        to_widen_sets="a larger rule_sigma",
        to_specialise_rules="rule_sigma=0.25",
    ),
    "htsk": Family("HTSK"),
    "tsk": Family("TSK"),
    "logtsk": Family("LogTSK"),
    "hdfis-prod": Family("HDFISProd", to_specialise_rules=_LEAVE_THE_GRID),
    "hdfis-min": Family("HDFISMin", to_specialise_rules=_LEAVE_THE_GRID),
    "dombitsk": Family("DombiTSK", to_specialise_rules="the HTSK family"),
    "admtsk": Family("ADMTSK", to_specialise_rules=_LEAVE_THE_GRID),
    "adatsk": Family("ADATSK", to_specialise_rules=_LEAVE_THE_GRID),
    "adptsk": Family("ADPTSK", to_specialise_rules=_LEAVE_THE_GRID),
    "fsre-adatsk": Family("FSREADATSK"),
    "dg-tsk": Family("DGTSK", to_separate_rules="feature_zeta=1"),
    "dg-aletsk": Family("DGALETSK", to_separate_rules="feature_zeta=1"),
}
# No estimator trains these: they were written by hand, or come from another fuzzy tool.
WRITTEN = "written"
DETECTOR = "modes"  # the one family of the task "anomaly", in families/modes.py
ORIGINS = FAMILIES | {
    WRITTEN: Family("Sugeno", chooses_its_size=True),
    DETECTOR: Family("TSKAnomalyDetector", chooses_its_size=True),
}


def module_of(family: str) -> str:
    return f"tsk_edge.families.{family.replace('-', '_')}"
