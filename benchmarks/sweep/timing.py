"""Times one contestant on many cases, in this process, and prints a line of JSON for each."""

import fnmatch
import json
import os
import sys
import time
import warnings

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.case import OURS
from benchmarks.sweep.inputs import INPUTS
from benchmarks.sweep.learners import LEARNERS

OPERATIONS = ("fit", "predict", "scores", "one row")
ENOUGH_SECONDS = 0.01
LONG_SECONDS = 0.1
FEWEST_ROWS = 200
# On one core, CPU time is the elapsed time less that of other programs.
clock = time.process_time if len(os.sched_getaffinity(0)) == 1 else time.perf_counter


def untimed():
    """After a product on several threads, BLAS spins on a core that the next timing needs."""
    return threadpool_limits(1, "blas")


def best_time(call, contestant):
    """The result and the least time. Our first call may compile, so it is always repeated."""
    times = []
    while len(times) < 3 or sum(times[1:]) < ENOUGH_SECONDS:
        start = clock()
        result = call()
        times.append(clock() - start)
        if times[-1] > LONG_SECONDS and (contestant != OURS or len(times) > 1):
            break
    return result, min(times)


def applies(learner, rows):
    if learner.y and getattr(rows, learner.y) is None:
        return False
    if learner.y == "labels" and rows.labels.max() >= learner.most_classes:
        return False
    return learner.takes_weights or rows.weights is None


def cut_to_size(learner, data):
    """The training and test rows, with the very values that the learner gets."""
    n_rows = min(learner.rows, max(FEWEST_ROWS, learner.cells // data.train.X.shape[1]))
    train, test = (
        data.train.take(slice(n_rows)),
        data.test.take(slice(min(n_rows, learner.queries))),
    )
    return [rows._replace(X=learner.prepare(rows.X, train.X)) for rows in (train, test)]


def fitter(learner, contestant, train, form):
    """The model, and the call that fits it."""
    model, X = learner.build(contestant, train.X), form(train.X)
    y = getattr(train, learner.y) if learner.y else None
    weights = {} if train.weights is None else {"sample_weight": train.weights}
    one_row = form(train.X[:1])

    def fit():
        model.fit(X, y, **weights)
        if learner.is_lazy:
            getattr(model, learner.predict)(one_row)

    return model, fit


def measure(learner, contestant, data):
    train, test = cut_to_size(learner, data)
    model, fit = fitter(learner, contestant, train, data.form)
    seconds, predictions = {"fit": best_time(fit, contestant)[1]}, None

    def time_of(method, X):
        return best_time(lambda: getattr(model, method)(X), contestant)

    if learner.predict:
        X_test = data.form(test.X)
        predictions, seconds["predict"] = time_of(learner.predict, X_test)
        seconds["one row"] = time_of(learner.predict, data.form(test.X[:1]))[1]
        if learner.scores:
            seconds["scores"] = time_of(learner.scores, X_test)[1]
    with untimed():
        loss = np.atleast_1d(learner.loss(model, train, test, predictions))[:2000]
    return {"shape": train.X.shape, "seconds": seconds, "loss": loss.astype(float).tolist()}


def is_chosen(learner, name, patterns):
    return any(fnmatch.filter([learner, f"{learner}/{name}"], pattern) for pattern in patterns)


def main(contestant, *patterns):
    warnings.simplefilter("ignore")
    for name, make in INPUTS.items():
        chosen = [learner for learner in LEARNERS if is_chosen(learner, name, patterns)]
        with untimed():
            data = make() if chosen else None
        for learner in chosen:
            if applies(LEARNERS[learner], data.train):
                result = measure(LEARNERS[learner], contestant, data)
                print(json.dumps([f"{learner}/{name}", result]), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
