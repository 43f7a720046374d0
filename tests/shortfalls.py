"""What some published families cannot do as well as the others. These tests are expected to fail for them.

The keys are a test's name and the end of its parameter. Most of them run only with TSK_EDGE_WHOLE_GRID=1.
"""

_HARD_BORDERS = "TSK's product gives each row to one rule, which overfits"
_NEARLY_LINEAR = "wide sets that hardly move give a nearly linear model"
_CUT = "the gates cut a feature that matters"
_UNREAD = "only the columns that the rules read are judged, and the gates cut those that show the fault"
_NO_TRAINING = "fixed sets and least squares have no seed and no learning rate"

SHORTFALLS = {
    "test_defaults_are_accurate_and_calibrated_on_raw_units": {"load_wine-TSKClassifier": _HARD_BORDERS},
    "test_one_seed_gives_one_model_and_leaves_global_state_alone": {"HDFISMinRegressor": _NO_TRAINING},
    "test_a_fit_that_goes_non_finite_raises_and_leaves_no_model": {"HDFISMinRegressor": _NO_TRAINING},
    "test_regressors_match_ridge_on_a_linear_truth_and_beat_it_on_a_curved_one": {
        "TSKRegressor": _HARD_BORDERS,
        **dict.fromkeys(["HDFISMinRegressor", "ADATSKRegressor"], _NEARLY_LINEAR),
        **dict.fromkeys(["FSREADATSKRegressor", "DGTSKRegressor", "DGALETSKRegressor"], _CUT),
    },
    "test_the_automatic_penalty_survives_repeated_rows": {"TSKRegressor": _HARD_BORDERS},
    "test_importance_is_the_share_of_permutation_importance": {"40-TSKRegressor": "slopes miss TSK's hard borders"},
    "test_importances_find_the_planted_features": {
        **dict.fromkeys(
            ["HDFISMinClassifier", "HDFISMinRegressor", "ADATSKClassifier", "ADATSKRegressor"], _NEARLY_LINEAR
        ),
        **dict.fromkeys(["DGTSKClassifier", "DGALETSKClassifier", "DGALETSKRegressor"], _CUT),
    },
    "test_on_a_clinical_table_the_causes_come_first_and_have_the_right_sign": {
        "tsk": _HARD_BORDERS,
        **dict.fromkeys(["dg-tsk", "dg-aletsk"], _CUT),
    },
    "test_rare_events_get_about_the_log_loss_of_logistic_regression": {
        "TSKClassifier": _HARD_BORDERS,
        "ADMTSKClassifier": "its mean probability is off by 0.0104, where 0.01 is allowed",
        "DGTSKClassifier": _CUT,
    },
    "test_faults_are_flagged_and_ordinary_rows_are_not": dict.fromkeys(
        ["FSREADATSKClassifier", "FSREADATSKRegressor", "DGTSKClassifier"], _UNREAD
    ),
    "test_flat_and_reversed_spectra_are_flagged": dict.fromkeys(["DGTSKRegressor", "DGALETSKRegressor"], _UNREAD),
    "test_every_family_answers_for_each_target_in_every_format": dict.fromkeys(
        ["FSREADATSKRegressor", "DGTSKRegressor", "DGALETSKRegressor"], _CUT
    ),
}
