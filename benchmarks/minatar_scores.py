"""Scores on the five MinAtar games: `minatar_scores.py AGENT_OR_FILE [--seeds 100-102]`.

Each run has one core. "Training" is the mean of its last 100 episodes, exploring included, as
Young and Tian (2019) report it. "Greedy" is the final policy's mean on 30 fresh episodes.
"""

import argparse
import time
import tomllib
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import qlambda
from scores import spread

GAMES = ["Asterix", "Breakout", "Freeway", "Seaquest", "SpaceInvaders"]


def run(game, settings, seed, steps):
    agent = qlambda.Agent(f"MinAtar/{game}-v0", seed=seed, threads=1, eval_every=0, **settings)
    start = time.process_time()
    agent.learn(steps)
    seconds = time.process_time() - start
    return agent.progress.recent_return, agent.evaluate(30, seed=seed).mean_return, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("agent", help="a preset's name, or a file of settings")
    parser.add_argument("--games", nargs="+", default=GAMES, choices=GAMES)
    parser.add_argument("--seeds", default="100-102", help="settings were tuned on seeds below 100")
    parser.add_argument("--steps", type=int, help="by default the file's, or a million")
    parser.add_argument("--processes", type=int, default=1)
    args = parser.parse_args()
    first, last = map(int, args.seeds.split("-"))
    is_file = args.agent.endswith(".toml")
    settings = tomllib.loads(Path(args.agent).read_text()) if is_file else {"agent": args.agent}
    own_steps = settings.pop("steps", 1_000_000)
    print("| Game | Training | Greedy | Seconds |\n|---|---|---|---|")
    with ProcessPoolExecutor(args.processes) as pool:
        seeds, steps = range(first, last + 1), args.steps or own_steps
        jobs = {
            game: [pool.submit(run, game, settings, seed, steps) for seed in seeds]
            for game in args.games
        }
        for game, runs in jobs.items():
            training, greedy, seconds = zip(*(job.result() for job in runs), strict=True)
            figures = spread(training, 1), spread(greedy, 1), spread(seconds, 0)
            print(f"| {game} | {' | '.join(figures)} |", flush=True)


if __name__ == "__main__":
    main()
