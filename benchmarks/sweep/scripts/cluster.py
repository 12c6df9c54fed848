"""FILE FOLDER [report]: k-means, with k chosen by the silhouette of a sample."""

import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances, silhouette_score
from sklearn.pipeline import make_pipeline

from benchmarks.sweep.scripts.tables import make_encoder, read


def draw(folder, evidence, sample, model):
    from scipy.cluster.hierarchy import dendrogram, linkage
    from sklearn.decomposition import PCA

    from benchmarks.sweep.scripts.figures import figure

    for measure in evidence:
        with figure(folder, measure) as ax:
            ax.plot(evidence[measure], marker=".")
    with figure(folder, "rows") as ax:
        ax.scatter(*PCA(2).fit_transform(sample).T, c=model.predict(sample), rasterized=True)
    with figure(folder, "dendrogram") as ax:
        dendrogram(linkage(sample, "ward"), 40, "lastp", ax=ax)
    with figure(folder, "profiles") as ax:
        ax.figure.colorbar(ax.pcolormesh(model.cluster_centers_.T))


def main(file, folder, report=False):
    table = read(file)
    encoder = make_encoder(table)
    X = encoder.fit_transform(table)
    sample = X[np.random.default_rng(0).permutation(len(X))[:5000]]
    distances = pairwise_distances(sample[:2000])
    fits = {k: KMeans(k, random_state=0).fit(sample) for k in range(2, 21)}
    evidence = pd.DataFrame(
        [
            (fit.inertia_, silhouette_score(distances, fit.labels_[:2000], metric="precomputed"))
            for fit in fits.values()
        ],
        index=list(fits),
        columns=["inertia", "silhouette"],
    )
    k = evidence["silhouette"].idxmax()
    model = KMeans(k, init=fits[k].cluster_centers_).fit(X)
    table["cluster"] = model.labels_ + 1
    table.to_csv(Path(folder, "clusters.csv"), index=False)
    joblib.dump(make_pipeline(encoder, model), Path(folder, "model.joblib"))
    print(table.groupby("cluster").mean(numeric_only=True))
    if report:
        draw(Path(folder), evidence, sample, model)


if __name__ == "__main__":
    main(*sys.argv[1:])
