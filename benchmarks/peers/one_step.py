"""`fit` beside LightGBM on one-step logs: `one_step.py [ROW...] [--seeds 100-104]`.

A score is the share of the best policy's gain over a uniform choice that a policy earns, on 20,000
fresh cases. LightGBM regresses the reward on the features and the action, or on the features for
each action apart, and stops early on a fifth of the rows before it is fitted again on all of them.
"""

import sys
import time
import warnings
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import qlambda

sys.path.append(str(Path(__file__).parents[1]))
import arguments

FRESH = 20_000


def customers(rng, count, stores):
    """Mixed columns, of which the ten `noise` ones never matter."""
    cases = pd.DataFrame(rng.normal(size=(count, 10))).add_prefix("noise")
    cases["age"], cases["visits"] = rng.integers(18, 80, count), rng.poisson(3, count)
    cases["income"], cases["score"] = rng.lognormal(10, 1, count), rng.normal(size=count)
    cases["tenure"] = np.where(rng.random(count) < 0.25, np.nan, rng.exponential(5, count))
    for name, levels in ("region", 8), ("trade", 60), ("store", stores):
        names = [f"{name}{level}" for level in range(levels)]
        cases[name] = pd.Categorical.from_codes(rng.integers(levels, size=count), names)
    return cases


def standard(cases):
    columns = (cases.age - 49) / 18, np.log(cases.income) - 10, cases.score, cases.visits / 2 - 1.5
    return np.column_stack(columns)


def code(cases, name):
    return cases[name].cat.codes.to_numpy()


def rules(rng, cases):
    young, rich, gap = cases.age < 35, cases.income > 30_000, cases.tenure.isna()
    north = code(cases, "region") < 3
    return np.c_[0 * young, young & rich, 0.8 * (north != gap), cases.visits > 4] - [
        0,
        0.2,
        0.3,
        0.2,
    ]


def linear(rng, cases):
    return 0.3 * standard(cases) @ rng.normal(size=(4, 4))


def curved(rng, cases):
    return 0.7 * np.sin(standard(cases) @ rng.normal(size=(4, 3)) * 0.7 + rng.normal(size=3))


def stores(rng, cases):
    own = rng.normal(size=(len(cases.store.cat.categories), 3))[code(cases, "store")]
    return 0.5 * own + 0.2 * standard(cases)[:, :3]


def trades(rng, cases):
    sides = rng.choice([-1, 1], (60, 3))[code(cases, "trade")]
    return 0.5 * sides * (standard(cases)[:, :3] > 0)


def prices(rng, cases):
    best = 5.5 + 1.5 * np.tanh(standard(cases)[:, 1]) + 2 * (code(cases, "region") % 2) - 1
    return -0.06 * (np.arange(12) - best[:, None]) ** 2


def world(rng, rows, effects, store_count=20, is_swayed=False, has_clicks=False):
    cases = customers(rng, rows + FRESH, store_count)
    x, paid = standard(cases), effects(rng, cases)
    paid = paid + (x[:, 0] * x[:, 2] + 2 * (x[:, 1] > 0.5) + code(cases, "region") / 4)[:, None]
    scores = is_swayed * 0.7 * x @ rng.normal(size=(4, paid.shape[1])) / 2
    action = (scores + rng.gumbel(size=paid.shape)).argmax(1)
    paid = 1 / (1 + np.exp(3 - paid)) if has_clicks else paid
    mean = paid[np.arange(len(paid)), action]
    reward = 1.0 * (rng.random(len(mean)) < mean) if has_clicks else rng.normal(mean)
    return cases[:rows], action[:rows], reward[:rows], cases[rows:], paid[rows:]


KINDS = {
    f"{effects.__name__}-{rows}": partial(world, rows=rows, effects=effects)
    for effects in (rules, linear, curved, trades, prices)
    for rows in (2_000, 30_000)
} | {
    "stores-100000": partial(world, rows=100_000, effects=stores, store_count=3_000),
    "swayed-10000": partial(world, rows=10_000, effects=rules, is_swayed=True),
    "clicks-50000": partial(world, rows=50_000, effects=rules, has_clicks=True),
}


def boosted(cases, reward):
    options = {"learning_rate": 0.05, "verbose": -1, "num_threads": 1}
    cut, stop = len(cases) * 4 // 5, [lightgbm.early_stopping(50, verbose=False)]
    parts = lightgbm.Dataset(cases[:cut], reward[:cut]), lightgbm.Dataset(cases[cut:], reward[cut:])
    rounds = lightgbm.train(options, parts[0], 2000, [parts[1]], callbacks=stop).best_iteration
    return lightgbm.train(options, lightgbm.Dataset(cases, reward), rounds)


def one_model(cases, action, reward, fresh, settings):
    model = boosted(cases.assign(action=action), reward)
    return np.argmax([model.predict(fresh.assign(action=each)) for each in np.unique(action)], 0)


def model_for_each(cases, action, reward, fresh, settings):
    models = (boosted(cases[action == each], reward[action == each]) for each in np.unique(action))
    return np.argmax([model.predict(fresh) for model in models], 0)


def fitted(cases, action, reward, fresh, settings):
    log = cases.assign(action=action, reward=reward)
    return qlambda.fit(log, list(cases), gamma=0, threads=1, **settings).act(fresh)


def run(learner, kind, seed, settings):
    *given, paid = KINDS[kind](np.random.default_rng(seed))
    start = time.process_time()
    earned = paid[np.arange(FRESH), learner(*given, settings)].mean()
    return (earned - paid.mean()) / (paid.max(1).mean() - paid.mean()), time.process_time() - start


def main():
    warnings.simplefilter("ignore")
    args = arguments.parse(__doc__, KINDS, "100-104")
    print("| Log | `fit` | LightGBM, one model | One for each action |\n|---|---|---|---|")
    for kind in args.rows or KINDS:
        cells = [f"`{kind}`"]
        for learner in fitted, one_model, model_for_each:
            scores, seconds = np.transpose([run(learner, kind, s, args.set) for s in args.seeds])
            cells.append(f"{scores.mean():.3f} ± {scores.std():.3f}, {seconds.mean():.1f} s")
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
