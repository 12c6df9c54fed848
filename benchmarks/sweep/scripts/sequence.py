"""FILE FOLDER DEPTH characters|tokens [report]: vlmc and Markov models, on five folds."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import vlmc


def fit(sequences, n_symbols, depth):
    # This is its default prior, short of where that rounds to 1 and is refused.
    model = vlmc.VLMC(n_symbols, max_depth=depth, beta=1 - 0.5 ** min(n_symbols - 1, 40))
    model.fit(sequences)
    return model


def tree_bits(model, contexts, numbers, y):
    """vlmc answers for one context at a time, so it is asked once for each."""
    _, first, which = np.unique(numbers, return_index=True, return_inverse=True)
    chances = np.array([model.predict_proba(context) for context in contexts[first].tolist()])
    return -np.log2(chances[which, y])


def markov_bits(context, cell, held, n_symbols):
    sizes, counts = (np.bincount(key, ~held)[key[held]] for key in (context, cell))
    return -np.log2((counts + 0.5) / (sizes + 0.5 * n_symbols)).sum()


def main(file, folder, depth, notation, report=False):
    lines, depth = Path(file).read_text().splitlines(), int(depth)
    symbols = [line.split() for line in lines] if notation == "tokens" else lines
    code = {symbol: at for at, symbol in enumerate(["", *sorted(set().union(*symbols))])}
    # vlmc skips the first symbols of a sequence, unless a start symbol pads it.
    sequences = [[0] * depth + [code[symbol] for symbol in line] for line in symbols]
    windows = np.lib.stride_tricks.sliding_window_view(np.concatenate(sequences), depth + 1)
    windows = windows[windows[:, -1] > 0]
    contexts, y = windows[:, :-1], windows[:, -1]
    line = np.repeat(np.arange(len(lines)), list(map(len, symbols)))

    numbers = [np.zeros(len(y), int)]
    for older in contexts.T[::-1]:
        numbers.append(pd.factorize(numbers[-1] * len(code) + older)[0])
    cells = [pd.factorize(number * len(code) + y)[0] for number in numbers]
    bits, baselines = np.empty(len(y)), np.zeros(depth + 1)
    for fold in range(5):
        held = line % 5 == fold
        model = fit([one for at, one in enumerate(sequences) if at % 5 != fold], len(code), depth)
        bits[held] = tree_bits(model, contexts[held], numbers[-1][held], y[held])
        baselines += [
            markov_bits(*key, held, len(code)) for key in zip(numbers, cells, strict=True)
        ]

    model = fit(sequences, len(code), depth)
    rules = pd.Series({str(one): model.get_counts(one) for one in model.get_contexts()})
    surprises = pd.Series(bits).groupby(line).mean().nlargest(8)
    print(rules.nlargest(8), surprises, baselines / len(y), sep="\n")
    Path(folder, "results.json").write_text(json.dumps({"bits_per_symbol": bits.mean()}))
    if report:
        from benchmarks.sweep.scripts.figures import figure

        with figure(Path(folder), "rules") as ax:
            ax.barh(rules.nlargest(24).index, rules.nlargest(24))


if __name__ == "__main__":
    main(*sys.argv[1:])
