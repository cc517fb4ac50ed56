"""Tunes `dqn` on CartPole with Optuna: `python examples/tune_with_optuna.py [TRIALS]`.

The callback reports each evaluation, so that Optuna can stop a trial that lags behind the others.
"""

import statistics
import sys

import optuna
import qlambda

ENV, STEPS, EVERY = "CartPole-v1", 30_000, 5_000


def objective(trial):
    settings = {
        "learning_rate": trial.suggest_float("learning_rate", 1e-4, 1e-2, log=True),
        "n_steps": trial.suggest_int("n_steps", 1, 8),
        "target_update_interval": trial.suggest_int("target_update_interval", 10, 2000, log=True),
    }

    def report(progress):
        trial.report(progress.eval_return, progress.steps)
        if trial.should_prune():
            raise optuna.TrialPruned

    schedule = {"eval_every": EVERY, "callback_every": EVERY}
    agent = qlambda.Agent(ENV, "dqn", seed=trial.number, **schedule, **settings)
    return agent.learn(STEPS, callback=report).evaluate(30).mean_return


def main(trials):
    sampler = optuna.samplers.TPESampler(seed=0)
    pruner = optuna.pruners.MedianPruner(n_startup_trials=3)
    study = optuna.create_study(direction="maximize", sampler=sampler, pruner=pruner)
    study.optimize(objective, trials, catch=qlambda.DivergenceError)
    pruned = sum(trial.state == optuna.trial.TrialState.PRUNED for trial in study.trials)
    print(f"Best of {trials} trials, {pruned} of them pruned: {study.best_params}")

    # The best trial was partly the luckiest, so its settings are tried on seeds that no trial had.
    seeds = range(trials, trials + 3)
    agents = (qlambda.Agent(ENV, "dqn", seed=seed, **study.best_params) for seed in seeds)
    fresh = statistics.mean(agent.learn(STEPS).evaluate(30).mean_return for agent in agents)
    print(f"It scored {study.best_value:.1f} in the search, and {fresh:.1f} on fresh seeds.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 30)
