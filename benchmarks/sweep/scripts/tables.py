"""What the scripts for tables share: pandas at its quickest, and the usual preprocessing."""

import pandas as pd


def read(file):
    read_kind = pd.read_parquet if file.endswith(".parquet") else pd.read_csv
    return read_kind(file, engine="pyarrow")


def make_encoder(table):
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    return make_column_transformer(
        (
            make_pipeline(StandardScaler(), SimpleImputer(add_indicator=True)),
            list(table.select_dtypes("number")),
        ),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
