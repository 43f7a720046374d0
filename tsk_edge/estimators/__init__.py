"""What the scikit-learn estimators of all families share. Each estimator is a family joined to a task."""
