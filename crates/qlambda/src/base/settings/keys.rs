//! The list of settings. The reference in the manual is generated from it.

use super::{
    choices::*,
    composites::*,
    schema::{Group, Key, Range::*, settings, written_as},
    value::{Setting, Table, Value},
};

const TILES: &str = "approximator = \"tiles\"";
const NETWORK: &str = "approximator = \"network\"";
const IMAGE: &str = "a network, and observations with a `Box` of two to four dimensions";
const BINS: &str = "head = \"categorical\" or \"hl-gauss\"";
const TARGET: &str = "target_network = true";
const ROUNDS: &str = "source = \"rollout\" or \"replay\"";
const REPLAY: &str = "source = \"replay\"";
const PRIORITIZED: &str = "prioritized = true";
const THOMPSON: &str = "exploration = \"thompson\"";
const EPSILON: &str = "exploration = \"epsilon\" or \"novelty\"; with `policy`, also backup = \"expected\" and one step or a correction";
const BOOTSTRAP: &str = "a learner of action values";

settings! {
    "Values" {
        /// What represents the values. By default a table for discrete observations, tiles for up
        /// to 16 numbers except under `auto`, and otherwise a network.
        approximator: Approximator, Any;
        /// Whether to learn a value for each action, or one for each state under `policy`.
        estimate: Estimate, Any;
        /// The value of everything before learning. A high one draws the agent to what is untried.
        initial_value: f64, Finite, needs "a scalar or quantile head";
        /// The weights before learning: for each feature or state, one for each action.
        /// `initial_value` is added to what they give.
        initial_weights: Vec<f64>, Finite, needs "an approximator other than \"network\"";
        /// Overlapping grids. The learning rate is shared among them, so it needs no dividing.
        tilings: usize, Within(1.0, 1024.0), needs TILES;
        /// Tiles across each dimension of a grid.
        tiles: usize, Within(1.0, 1e5), needs TILES;
        /// Dimensions of the observation that one grid covers. With fewer than all, the grids
        /// take turns over them.
        tile_dimensions: usize, Within(1.0, 16.0), needs TILES;
        /// What a linear approximator weighs. `raw` adds no constant feature.
        features: FeatureChoice, Finite, needs "approximator = \"linear\"";
        /// The highest frequency along each dimension.
        fourier_order: usize, Within(1.0, 1000.0), needs "features = \"fourier\"";
        /// The widths of the hidden layers.
        net_arch: Vec<usize>, Within(1.0, 65536.0), needs NETWORK;
        /// The convolutions that an image passes through before those layers, with no padding. By
        /// default they follow from its size; `[]` takes it as plain numbers.
        conv: Vec<Convolution>, Within(1.0, 4096.0), needs IMAGE;
        /// Where an image has its channels. By default that follows from its shape.
        channel_order: ChannelOrder, Any, needs "a `Box` of three or four dimensions that is an image in that order, at least 5 pixels high and wide";
        /// The latest observations of an episode that the agent sees together, oldest first.
        frame_stack: usize, Within(1.0, 256.0), needs "a source other than \"dataset\"";
        /// Gives a network a recurrent state, which it feeds with each observation and the action before it.
        /// The default width is 128, and any other is rounded up to a multiple of 32.
        memory: Memory, Within(16.0, 8192.0), needs NETWORK;
        /// Feeds that state each reward too. The policy then needs the rewards wherever it acts.
        observe_reward: bool, Any, needs "`memory`";
        /// Shrinks the weights that write and read that state by this share of the step size in each update,
        /// so that it does not learn noise by heart.
        memory_decay: f64, Within(0.0, 100.0), needs "`memory`";
        /// The policy has the running mean of the weights over about this many updates, which
        /// steadies it. With 0 it has the latest.
        average_updates: u64, Within(0.0, 1e6), needs NETWORK;
        /// Standardises each hidden layer before its ReLU, with no learned gain. A convolution
        /// does so over each position's channels.
        layer_norm: bool, Any, needs "a network with a hidden layer";
        /// The share of weights that start at zero.
        sparse_init: f64, Within(0.0, 0.99), needs NETWORK;
        /// Standardises each number or pixel of the observation by its running mean and deviation.
        normalize_obs: bool, Any, needs "a network on observations that are not discrete";
        /// Clips each number to five deviations before it counts toward that mean and deviation, so
        /// that absurd readings do not set the scale. Numbers that are only ever 0 or 1 stay as they are.
        winsorize: bool, Any, needs "normalize_obs = true";
        /// Gives a network one input for each code of a small map or board, and of other small whole numbers.
        one_hot_codes: bool, Any, needs NETWORK;
        /// Shrinks the weights of weak inputs by this share of the step size in each update, which
        /// removes inputs that are only noise. It acts where there are over 12.
        input_decay: f64, Within(0.0, 1.0), needs "winsorize = true, and a hidden layer";
        /// Beside a network, counts and plans on observations that recur exactly. That table becomes
        /// part of the policy if it earns more.
        tabulate: bool, Any, needs "a network, and no dataset, list or factored action";
        /// For the first 150 episodes or 25,000 steps, unless a table takes part: no trials, and half the
        /// updates with twice the step size.
        fast_start: bool, Any, needs "replay, and `gamma = \"auto\"` or another of the parts of `auto`";
        /// Learns in units of the running deviation of returns. Values are still reported in the
        /// reward's units.
        scale_rewards: bool, Any, needs "a network with a scalar or quantile head, and no `popart`";
        /// Learns in units of the targets' running mean and deviation, and rescales the last layer
        /// so that no value changes when those do.
        popart: bool, Any, needs "a network with a scalar or quantile head";
        /// Predicts the state's value and each action's advantage, and adds them.
        dueling: bool, Any, needs "a network of action values, and no candidates or factored action";
        /// What a network predicts for each action: a mean, or a distribution of returns.
        head: Head, Any, needs NETWORK;
        /// The points of a distribution: by default 51 for `categorical` and `hl-gauss`, and 32 for `quantile`.
        atoms: usize, Within(2.0, 1024.0), needs "a `head` other than \"scalar\"";
        /// The lowest return of a head with bins. By default it grows to what the rewards allow,
        /// or is -10 with `clip_rewards`.
        v_min: f64, Within(-1e30, 1e30), needs BINS;
        /// The highest return of a head with bins. By default it grows to what the rewards allow,
        /// or is 10 with `clip_rewards`.
        v_max: f64, Within(-1e30, 1e30), needs BINS;
        /// The size of error up to which the quantile loss is quadratic. Only 0 gives true quantiles.
        kappa: f64, Within(0.0, 1e6), needs "head = \"quantile\"";
    }
    "Decisions" {
        /// How actions with several entries are valued. By default they are joint if there are at most 64
        /// combinations, if masks name whole combinations, or if the other settings need it.
        action_head: ActionHead, Any, needs "actions other than `Discrete`";
        /// Cuts each entry of a continuous action into this many evenly spaced levels. The default is 21
        /// for one or two entries, and 11 for more.
        action_bins: usize, Within(2.0, 65536.0), needs "an environment whose actions are a `Box`";
        /// The part of the observation whose rows are the actions: action i picks row i.
        candidates: String, Any, needs "a part of the observation that is a `Sequence` or a `Box` of rows";
        /// The most rows that a `Sequence` may have in training; by default 1,024.
        max_rows: usize, Within(1.0, 65536.0), needs "a `Sequence` in the observation, other than the `candidates`";
        /// The key of `info`, or the column of a log, that says how long each step took. What follows
        /// a step is discounted by `gamma` to that power.
        duration: String, Any;
    }
    "Target" {
        /// The discount. With `auto` the agent seeks the largest return of whole episodes, or the best
        /// rate where they never end, and chooses its own discount.
        gamma: f64 as Gamma, Within(0.0, 1.0);
        /// Learns from rewards less their mean wherever that cannot change the best policy: while
        /// episodes have one length, or never terminate. Values are still reported whole.
        center_rewards: bool, Any, needs "a network or source = \"model\", and no dataset";
        /// Learns from rewards cut to the range from -1 to 1. Returns are still reported whole.
        clip_rewards: bool, Any, needs "a source other than \"dataset\"";
        /// How the next state's action values become one number.
        backup: Backup, Any, needs BOOTSTRAP;
        /// Adds this share of the action's scaled log-probability to each reward, and bootstraps from
        /// a soft maximum. That widens the gaps between actions' values. `true` is 0.9, and 0 is off.
        munchausen: Munchausen, Within(0.0, 1.0), needs "backup = \"max\", no traces, no correction and no residual gradient";
        /// The τ of that softmax policy, in the reward's units; by default 0.03.
        munchausen_temperature: f64, Positive, needs "`munchausen`";
        /// Takes the target's expectation over the environment's model instead of one sample.
        use_model: bool, Any;
        /// Rewards in a return before it bootstraps. The default is 1, or with `td_lambda` the
        /// whole episode.
        n_steps: NSteps, Within(1.0, 1e4), needs "no `compound`";
        /// A weighted mean of n-step returns. The weights must sum to 1.
        compound: Compound, Within(0.0, 1.0);
        /// The λ of the λ-return and of traces.
        td_lambda: f64, Within(0.0, 1.0), needs "returns of more than one step, and no `compound`";
        /// The backward view. It is the default for a `td_lambda` that is learned online.
        traces: Traces, Any;
        /// How a return of several steps allows for exploring actions.
        correction: Correction, Any, needs "action values with returns of more than one step";
        /// From this step on, a return stops before an action that was not the best when it was
        /// taken. That is Watkins's correction by the values of the time, which costs nothing.
        cut_returns_from: u64, Any, needs "replay, backup = \"max\", `n_steps` above 1, and correction = \"none\"";
        /// Keeps picking the next action apart from valuing it. With `true` the target network
        /// values; with `twin` two estimators take turns, and their mean acts.
        double: Double, Any;
        /// A policy to follow and estimate the values of, instead of seeking a better one.
        policy: PolicyChoice, Within(0.0, 1.0);
        /// A run, a policy file or a log, whose policy leads until the agent's own earns more.
        warm_start: String, Any, needs "an agent that acts in search of the best policy";
    }
    "Target network" {
        /// Bootstraps from a delayed copy of the weights.
        target_network: bool, Any;
        /// Time between updates of the copy, on `target_clock`.
        target_update_interval: u64, Positive, needs TARGET;
        /// How far each update moves the copy: 1 is a hard copy, less is Polyak averaging.
        tau: f64, Within(0.0, 1.0), needs TARGET;
        /// What `target_update_interval` counts.
        target_clock: Clock, Any, needs TARGET;
        /// The copy's weights before learning, if they differ from `initial_weights`.
        initial_target_weights: Vec<f64>, Finite,
            needs "target_network = true, and an approximator other than \"network\"";
    }
    "Data" {
        /// Which experience is learned from, and when.
        source: Source, Any;
        /// Copies of the environment that step together.
        n_envs: usize, Within(1.0, 4096.0), needs "a source other than \"dataset\"";
        /// Chooses each step's actions before the updates that are due, so that emulators can step
        /// while those run.
        overlap: bool, Any, needs "environments of the agent's own, and no `actors`";
        /// Steps of each environment between rounds of updates.
        train_freq: usize, Within(1.0, 1e8), needs ROUNDS;
        /// Updates in each round; -1 means as many as steps were collected.
        gradient_steps: GradientSteps, Within(-1.0, 1e8), needs ROUNDS;
        /// Samples in each update. Their gradients are averaged.
        batch_size: BatchSize, Within(1.0, 1048576.0), needs "a source other than \"online\" and \"model\"";
        /// Transitions that replay holds, over all environments.
        buffer_size: usize, Within(1.0, 1e9), needs REPLAY;
        /// Steps before the first update.
        learning_starts: u64, Any, needs REPLAY;
        /// Whether the actions before the first update are uniform, or chosen as later ones are.
        random_starts: bool, Any, needs REPLAY;
        /// Draws transitions in proportion to their last TD error.
        prioritized: bool, Any, needs "replay or a dataset, with a number of `n_steps` and no `memory`";
        /// A priority is the size of the error to this power; 0 is uniform.
        priority_exponent: f64, Within(0.0, 1.0), needs PRIORITIZED;
        /// The power of the importance weights at the start. At 1 they remove all bias.
        importance_exponent: f64, Within(0.0, 1.0), needs PRIORITIZED;
        /// Steps over which that power rises to 1.
        importance_steps: u64, Any, needs PRIORITIZED;
        /// Actor-learners on threads, each with `n_envs` environments, that share their weights.
        /// With more than one, a run does not repeat to the bit.
        actors: usize, Within(1.0, 256.0), needs "a network, source = \"rollout\", and environments that can be made";
        /// Consecutive transitions that are drawn together, and over which returns are computed. With `memory`,
        /// the most steps of an episode that are learned in one piece; by default 512.
        block_size: usize, Within(1.0, 1e5), needs "replay or a dataset, with n_steps = \"episode\" or `memory`";
    }
    "Optimiser" {
        /// The step size α.
        learning_rate: f64, Within(0.0, 1e12);
        /// Steps over which the step size moves to `final_learning_rate`; 0 keeps it constant.
        learning_rate_steps: u64, Any;
        /// The step size from `learning_rate_steps` on.
        final_learning_rate: f64, Within(0.0, 1e12), needs "learning_rate_steps above 0";
        /// How a gradient becomes a step. `adam` and both kinds of `rmsprop` are for networks, `obgd` for traces.
        optimizer: Optimizer, Any;
        /// Added to the root of the mean squared gradient.
        optimizer_eps: f64, Within(1e-12, 1.0), needs "optimizer = \"adam\", \"rmsprop\" or \"centered-rmsprop\"";
        /// The penalty on an error. `huber` resists outliers, but does not learn a mean.
        loss: Loss, Any, needs "traces = \"none\" and a scalar head";
        /// Longer gradients are shortened to this length. `inf` or `None` turns clipping off.
        max_grad_norm: f64, PositiveOrInfinite, needs "a network, and an optimizer other than \"obgd\"";
        /// Whether the error is also differentiated through the target.
        gradient: Gradient, Any;
        /// A value larger than this in size ends the run as diverged. The default is 10¹² times the
        /// largest reward so far.
        max_value: f64, PositiveOrInfinite;
    }
    "Exploration" {
        /// How actions are chosen while learning.
        exploration: Exploration, Any, needs "no `policy`";
        /// The probability of a random action at the start.
        exploration_initial_eps: f64, Within(0.0, 1.0), needs EPSILON;
        /// The probability of a random action from `exploration_steps` on.
        exploration_final_eps: f64, Within(0.0, 1.0), needs EPSILON;
        /// Steps over which that probability falls.
        exploration_steps: u64, Any, needs EPSILON;
        /// The most steps for which a random action is held: n or more with probability 1/n, or under
        /// `novelty` 1/√n.
        exploration_duration: u64, Within(1.0, 1e9), needs "exploration = \"epsilon\" or \"novelty\"";
        /// The noise of each weight at the start, over the root of its layer's inputs.
        noise_scale: f64, Within(0.0, 100.0), needs "exploration = \"noisy\"";
        /// Members of the ensemble. Each learns every batch, so an update takes that much longer.
        ensemble_size: usize, Within(2.0, 256.0), needs THOMPSON;
        /// How far each member's values start from the others', in the reward's units.
        prior_scale: f64, Within(0.0, 1e12), needs THOMPSON;
        /// Learns as if each step also paid this, over the root of how often its action was taken
        /// in its state. A terminal transition gets it over 1 − γ. Values include the bonus; returns never do.
        count_bonus: f64, Within(0.0, 1e12), needs "no `policy` and no dataset";
        /// The difference in value that makes an action e times as likely.
        temperature: f64, Positive, needs "exploration = \"boltzmann\"";
    }
    "Fitting" {
        /// The data that an action needs in a state before the policy or its targets may use it:
        /// for a table a count, by default 5, and otherwise a share of the steps taken there. An action
        /// with 30% of the commonest one's data always passes. 0 lifts the limit.
        min_support: f64, Within(0.0, 1e9), needs "`fit`";
        /// The share of episodes, by default 0.2, that are kept aside to estimate the policy's value.
        holdout: f64, Within(0.0, 0.5), needs "`fit`";
        /// The largest size of a real reward or cost in the log. By default, one that would outweigh
        /// all others is refused as a likely slip.
        max_reward: f64, PositiveOrInfinite, needs "`fit`";
    }
    "Running" {
        /// Steps between evaluations of the greedy policy; 0 means never. By default it is 5,000, or
        /// more where evaluating would take over a quarter as many steps as training.
        eval_every: u64, Any;
        /// Episodes in each evaluation; by default 10, or as many of those as fit. Comparing two
        /// policies and confirming a target take more.
        eval_episodes: usize, Within(1.0, 1e6);
        /// Steps after which an evaluation episode is stopped. The default is the environment's
        /// own time limit, or a million if it has none.
        eval_max_steps: u64, Positive;
        /// Steps between saves, or a time such as "30s", "5min" or "1h"; 0 saves only when training
        /// stops. A time is stretched so that saving takes at most a twentieth of the time.
        checkpoint_every: Interval, Any;
        /// Steps between calls of a callback.
        callback_every: u64, Positive;
        /// An upper limit on threads. Without `actors`, it never changes the result.
        threads: usize, Within(1.0, 4096.0);
        /// Steps the copies of a Python environment in this many processes, where they share no
        /// variables with the program. With 0 they stay in it, as they do by default in Python.
        processes: usize, Within(0.0, 4096.0), needs "environments of the agent's own";
        /// Where a network learns. `auto` takes a real GPU if there is one and the network is large
        /// enough to gain. A GPU rounds differently from the CPU, so a seed gives another run there.
        device: Device, Any;
    }
}
