"""Writes wine.csv: 178 wines from three cultivars (Forina et al., UCI), as scikit-learn ships them."""

import csv

from sklearn.datasets import load_wine

wine = load_wine()
with open("wine.csv", "w", newline="") as file:
    table = csv.writer(file)
    table.writerow([*wine.feature_names, "cultivar"])
    table.writerows([*row, "ABC"[label]] for row, label in zip(wine.data.tolist(), wine.target, strict=True))
