"""Measure the coverage, false positives and power of ``estimate_prevalence`` by simulation."""

import sys

import numpy as np
import pandas as pd

from semfeat import estimate_prevalence

TOPIC_COUNT = 10
EFFECT = 2.0  # the log of the factor by which x=1 multiplies the first topic's Dirichlet weight


def compute_means(x, year):
    """Return the expected shares. Only the first topic's logit is linear in x and year."""
    weights = np.tile(np.linspace(0.5, 1.5, TOPIC_COUNT), (len(x), 1))
    weights[:, 0] *= np.exp(EFFECT * x + 0.5 * year)
    return weights / weights.sum(axis=1, keepdims=True)


def simulate(rng, design, group_count, group_size, concentration):
    """Return skewed shares, correlated within groups of uneven size, and their metadata."""
    sizes = 1 + rng.multinomial((group_size - 1) * group_count, rng.dirichlet([4] * group_count))
    groups = np.arange(group_count).repeat(sizes)
    x = np.digitize(np.arange(group_count) / group_count, [0.5, 0.8])[groups] / 2
    if design == "crossed":
        x = rng.permutation(x)
    if design == "trend":
        x = rng.integers(0, 11, group_count)[groups] / 10
    year = (x + rng.normal(0, 0.5, len(x))[groups]) * (design == "adjusted")
    # A Dirichlet draw is normalised gamma draws. Half of each image is shared with its group.
    alphas = concentration * compute_means(x, year)
    cells = pd.factorize(groups * 100 + x * 10)[0]
    first_rows = np.unique(cells, return_index=True)[1]
    draws = rng.gamma(alphas / 2) + rng.gamma(alphas / 2)[first_rows][cells]
    metadata = pd.DataFrame({"x": x, "year": year, "group": groups})
    return draws / draws.sum(axis=1, keepdims=True), metadata


def measure(design, group_count, group_size, concentration, run_count):
    """Return the coverage, the rate of any false positive with x shuffled, and the power."""
    rng, results = np.random.default_rng(0), []
    options = {"by": "x", "adjust_for": "year" if design == "adjusted" else None}
    for _ in range(run_count):
        shares, metadata = simulate(rng, design, group_count, group_size, concentration)
        metadata["x"] = metadata.x.astype(float if design == "trend" else "category")
        table = estimate_prevalence(shares, metadata, **options)
        years = metadata.year.to_numpy()
        means = [compute_means(0 * years + x, years).mean(axis=0) for x in table.level.unique()]
        rows = table.assign(truth=np.transpose(means).ravel()).dropna()
        coverage = rows.truth.between(rows.low, rows.high).mean()
        units = metadata.index if design == "crossed" else metadata.group
        shuffled = rng.permutation(metadata.x.groupby(units).first())[units]
        metadata["x"] = pd.Series(shuffled).astype(metadata.x.dtype)
        null_table = estimate_prevalence(shares, metadata, **options)
        results.append([coverage, null_table.p_adjusted.min() < 0.05, table.p_adjusted[0] < 0.05])
    return np.mean(results, axis=0)


if __name__ == "__main__":
    run_count = int(sys.argv[1]) if sys.argv[1:] else 200
    for design in ["levels", "crossed", "adjusted", "trend"]:
        for setting in [(15, 4, 2), (15, 4, 10), (60, 1, 2), (60, 5, 2)]:
            print(design, *setting, measure(design, *setting, run_count).round(3), flush=True)
