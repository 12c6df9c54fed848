"""FILE FOLDER MODEL: the rows again, with predictions and probabilities."""

import sys
from pathlib import Path

import joblib
import pandas as pd

from benchmarks.sweep.scripts.tables import read


def main(file, folder, model_file):
    model, table = joblib.load(model_file), read(file)
    chances = pd.DataFrame(model.predict_proba(table), columns=model.classes_)
    predictions = pd.Series(model.classes_[chances.to_numpy().argmax(axis=1)], name="prediction")
    rows = pd.concat([table, predictions, chances.add_prefix("probability_")], axis=1)
    rows.to_csv(Path(folder, "predictions.csv"), index=False)
    print("Accuracy", (predictions == table["y"]).mean())


if __name__ == "__main__":
    main(*sys.argv[1:])
