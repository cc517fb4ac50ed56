"""Asking a policy from Python, and learning in a loop of one's own."""

import numpy as np
import onnxruntime
import qlambda
from gymnasium.spaces import Dict
from training import STEPS, Idle, idling, numbers

ROWS_PER_TURN = 20_000


def repeated(call, rows):
    calls = max(1, ROWS_PER_TURN // max(rows, 10))
    return lambda: len([call() for _ in range(calls)])


def exported(policy, folder):
    policy.export_onnx(folder / "policy.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(folder / "policy.onnx", options)


def own_loop(space):
    env = Idle(space)
    agent = qlambda.Agent.for_spaces(space, env.action_space, seed=0, fast_start=False)

    def run():
        obs, _ = env.reset()
        for _ in range(STEPS):
            obs, reward, terminated, truncated, _ = env.step(agent.explore(obs))
            agent.observe(reward, obs, terminated, truncated)
        return STEPS

    return run


def rows(folder):
    for agent, settings in (("auto", {}), ("dqn", {}), ("dqn", {"net_arch": [256, 256]})):
        policy = qlambda.Agent("Acrobot-v1", agent, seed=0, **settings).learn(3_000).policy()
        session, name = exported(policy, folder), f"`{agent}`{', 256 × 256' * bool(settings)}"
        for count in (1, 512, 65_536):
            batch = np.random.default_rng(0).uniform(-1, 1, (count, 6)).astype(np.float32)
            peer = repeated(lambda s=session, b=batch: s.run(["action"], {"obs": b}), count)
            is_usual = (agent, count) == ("auto", 512)
            for method in ("act", "q_values", "state_values", "predict")[: 4 if is_usual else 1]:
                case = repeated(lambda f=getattr(policy, method), b=batch: f(b), count)  # noqa: B008
                yield f"{name}, `{method}` on a batch of {count:,}", case, "onnxruntime", peer
    parts = Dict({f"key{at}": numbers(1) for at in range(30)})
    for name, space in (("a `Box`", numbers(30)), ("a `Dict`", parts)):
        yield f"`explore` and `observe`, {name}", own_loop(space), "`learn`", idling(space)
