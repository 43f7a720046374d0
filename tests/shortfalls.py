"""What some published methods cannot do, and why. These tests must fail for them.

The keys are a test's name and the end of its parameter. They run only with TSK_EDGE_WHOLE_GRID=1.
"""

_FIXED_SETS = "the minimum of sets that are never trained follows a row's most extreme features, and no one feature"
_SLOW_CENTRES = "300 steps of plain descent hardly move the centres, so the model stays linear and misses a square"
_SHORT_TRAINING = "50 epochs end before the log-odds are steep enough; the risk of the young is right after 100"
_SOFTMIN_OF_NOISE = "under a softmin the 35 idle features move the answers, which shuffling them does not show"
_UNREAD = "only the wavelengths that the rules read are judged, and within the bands that are kept, flat can be usual"
_SKEWED_GENES = "the seven genes that are kept are skewed, and two of the twelve ordinary rows are flagged"
_BETWEEN_A_FLAGS_VALUES = "explanations start from a flag's mean, where no row lies and its narrowed sets are erratic"

SHORTFALLS = {
    "test_regressors_match_ridge_on_a_linear_truth_and_beat_it_on_a_curved_one": {"HDFISMinRegressor": _FIXED_SETS},
    "test_importances_find_the_planted_features": {
        "HDFISMinClassifier": _FIXED_SETS,
        "HDFISMinRegressor": _FIXED_SETS,
        "ADATSKClassifier": _SLOW_CENTRES,
    },
    "test_importance_is_the_share_of_permutation_importance": {"40-ADATSKRegressor": _SOFTMIN_OF_NOISE},
    "test_flat_and_reversed_spectra_are_flagged": {"DGALETSKRegressor": _UNREAD},
    "test_among_thousands_of_genes_one_wild_value_is_flagged": {"DGALETSKClassifier": _SKEWED_GENES},
    "test_on_a_clinical_table_the_causes_come_first_and_have_the_right_sign": {"dg-aletsk": _BETWEEN_A_FLAGS_VALUES},
    "test_rare_events_get_about_the_log_loss_of_logistic_regression": {"ADMTSKClassifier": _SHORT_TRAINING},
}
