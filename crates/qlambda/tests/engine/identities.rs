//! Methods that must agree, on random episodes with terminations and truncations.

use proptest::prelude::*;
use qlambda::{Agent, Ending, Space, Spaces, Step};

use crate::support::*;

const STATES: usize = 5;
const ACTIONS: usize = 2;
const GAMMA: f64 = 0.9;
/// The policy that is followed, with or without random actions mixed in.
const POLICY: [f64; ACTIONS] = [0.3, 0.7];

#[derive(Clone, Debug)]
struct Episode {
    /// One more than there are rewards.
    states: Vec<usize>,
    rewards: Vec<f64>,
    terminated: bool,
}

impl Episode {
    fn step(&self, time: usize) -> Step {
        let last = time + 1 == self.rewards.len();
        Step {
            reward: self.rewards[time],
            ending: Ending::from_flags(last && self.terminated, last),
        }
    }

    fn play(&self, agent: &mut Agent) -> Vec<usize> {
        let one = |t: usize| {
            feed(agent, self.states[t], self.rewards[t], self.states[t + 1], self.step(t).ending)
        };
        (0..self.rewards.len()).map(one).collect()
    }

    /// By its definition, with `value(t)` the bootstrap at time `t`.
    fn n_step(&self, start: usize, steps: usize, value: impl Fn(usize) -> f64) -> f64 {
        let end = self.rewards.len().min(start + steps);
        let tail = if end == self.rewards.len() && self.terminated { 0.0 } else { value(end) };
        self.rewards[start..end].iter().rfold(tail, |sum, reward| reward + GAMMA * sum)
    }

    /// The weighted sum of n-step returns, as far as `horizon`.
    fn lambda_return(
        &self,
        start: usize,
        horizon: usize,
        lambda: f64,
        value: impl Fn(usize) -> f64,
    ) -> f64 {
        let weight = |n: usize| {
            lambda.powi(n as i32 - 1) * if start + n < horizon { 1.0 - lambda } else { 1.0 }
        };
        (1..=horizon - start).map(|n| weight(n) * self.n_step(start, n, &value)).sum()
    }
}

fn episode() -> impl Strategy<Value = Episode> {
    (prop::collection::vec((0..STATES, -1.0..1.0), 1..12), 0..STATES, any::<bool>()).prop_map(
        |(steps, last, terminated)| {
            let (mut states, rewards): (Vec<_>, _) = steps.into_iter().unzip();
            states.push(last);
            Episode { states, rewards, terminated }
        },
    )
}

fn numbers(count: usize) -> impl Strategy<Value = Vec<f64>> {
    prop::collection::vec(-1.0..1.0, count)
}

fn learned(
    name: &str,
    settings: &str,
    weights: &[f64],
    episodes: &[Episode],
) -> (Vec<f64>, Vec<Vec<usize>>) {
    let mut agent = tabular(
        STATES,
        ACTIONS,
        name,
        &format!("gamma = {GAMMA}, initial_weights = {weights:?}, {settings}"),
    );
    let actions = episodes.iter().map(|episode| episode.play(&mut agent)).collect();
    let values = |state| {
        if name.starts_with("td") {
            vec![agent.state_value(&[state as f32], None).unwrap()]
        } else {
            q(&mut agent, state)
        }
    };
    ((0..STATES).flat_map(values).collect(), actions)
}

/// The sum of an episode's updates with the weights held fixed, which a tiny step size reveals.
fn summed_update(
    name: &str,
    settings: &str,
    weights: &[f64],
    episode: &Episode,
) -> (Vec<f64>, Vec<usize>) {
    const RATE: f64 = 1e-8;
    let (after, mut actions) = learned(
        name,
        &format!("learning_rate = {RATE}, {settings}"),
        weights,
        std::slice::from_ref(episode),
    );
    (
        after.iter().zip(weights).map(|(after, before)| (after - before) / RATE).collect(),
        actions.remove(0),
    )
}

fn sum_errors(
    episode: &Episode,
    weights: &[f64],
    index: impl Fn(usize) -> usize,
    target: impl Fn(usize) -> f64,
) -> Vec<f64> {
    let mut sums = vec![0.0; weights.len()];
    (0..episode.rewards.len())
        .for_each(|time| sums[index(time)] += target(time) - weights[index(time)]);
    sums
}

const RANDOM: &str = "exploration_initial_eps = 1, exploration_final_eps = 1";

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: prop::test_runner::RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn lambda_zero_is_the_one_step_method(episodes in prop::collection::vec(episode(), 3), weights in numbers(10)) {
        let expected = learned("sarsa", "", &weights, &episodes).0;
        for settings in ["n_steps = 1", "compound = {1 = 1}", "td_lambda = 0, traces = 'accumulating'", "td_lambda = 0, traces = 'replacing'", "td_lambda = 0, traces = 'dutch'"] {
            assert_close(&learned("sarsa", settings, &weights, &episodes).0, &expected, 1e-12);
        }
    }

    #[test]
    fn long_windows_and_lambda_one_are_monte_carlo(episode in episode(), weights in numbers(10)) {
        let expected = summed_update("monte-carlo", RANDOM, &weights, &episode).0;
        for settings in ["n_steps = 12", "td_lambda = 1, source = 'episode'", "td_lambda = 1, traces = 'accumulating'"] {
            assert_close(&summed_update("sarsa", &format!("{RANDOM}, {settings}"), &weights, &episode).0, &expected, 1e-5);
        }
    }

    #[test]
    fn every_return_is_its_weighted_sum_of_n_step_returns(episode in episode(), weights in numbers(5), lambda in 0.0..1.0) {
        let (value, end) = (|time: usize| weights[episode.states[time]], episode.rewards.len());
        let full = |t| episode.lambda_return(t, end, lambda, value);
        let cases: [(String, &dyn Fn(usize) -> f64); 6] = [
            (format!("td_lambda = {lambda:?}, source = 'episode'"), &full),
            (format!("td_lambda = {lambda:?}, traces = 'accumulating'"), &full),
            (format!("td_lambda = {lambda:?}, source = 'rollout', train_freq = {end}"), &full),
            (format!("td_lambda = {lambda:?}, n_steps = 3"), &|t| episode.lambda_return(t, end.min(t + 3), lambda, value)),
            ("n_steps = 3".into(), &|t| episode.n_step(t, 3, value)),
            ("compound = {2 = 0.25, 4 = 0.75}".into(), &|t| 0.25 * episode.n_step(t, 2, value) + 0.75 * episode.n_step(t, 4, value)),
        ];
        for (settings, target) in cases {
            let expected = sum_errors(&episode, &weights, |time| episode.states[time], target);
            assert_close(&summed_update("td", &settings, &weights, &episode).0, &expected, 1e-5);
        }
    }

    /// Each correction by its published form: a sum of one-step errors, weighted by a product.
    #[test]
    fn both_views_of_each_correction_give_its_return(episode in episode(), weights in numbers(10), lambda in 0.0..1.0) {
        let given = format!("backup = 'expected', policy = {:?}", [POLICY; STATES]);
        let cases = [("none", "backup = 'max'"), ("watkins", "backup = 'max'"), ("tree", "backup = 'max'"), ("retrace", "backup = 'max'"), ("tree", &given), ("retrace", &given)];
        for ((correction, backup), view) in cases.into_iter().flat_map(|case| ["source = 'episode'", "traces = 'accumulating'"].map(|view| (case, view))) {
            let settings = format!("{RANDOM}, td_lambda = {lambda:?}, correction = '{correction}', {backup}, {view}");
            let (found, actions) = summed_update("q-learning", &settings, &weights, &episode);
            let row = |time: usize| &weights[episode.states[time] * ACTIONS..][..ACTIONS];
            let pi = |t: usize, a: usize| if backup == given { POLICY[a] } else { f64::from(row(t)[a] > row(t)[1 - a]) };
            let value = |t: usize| pi(t, 0) * row(t)[0] + pi(t, 1) * row(t)[1];
            let carry = |t: usize| if correction == "retrace" { (pi(t, actions[t]) / 0.5).min(1.0) } else { pi(t, actions[t]) };
            let target = |start: usize| {
                if correction == "none" {
                    return episode.lambda_return(start, actions.len(), lambda, value);
                }
                let term = |t| (start + 1..=t).map(|k| GAMMA * lambda * carry(k)).product::<f64>() * (episode.n_step(t, 1, value) - row(t)[actions[t]]);
                row(start)[actions[start]] + (start..actions.len()).map(term).sum::<f64>()
            };
            assert_close(&found, &sum_errors(&episode, &weights, |t| episode.states[t] * ACTIONS + actions[t], target), 1e-5);
        }
    }

    #[test]
    fn true_online_td_is_the_online_lambda_return_after_every_step(
        episodes in prop::collection::vec(episode(), 2), features in prop::collection::vec(numbers(3), STATES), mut weights in numbers(3), lambda in 0.0..1.0,
    ) {
        let settings = format!("gamma = {GAMMA}, td_lambda = {lambda:?}, learning_rate = 0.3, traces = 'dutch', features = {features:?}, initial_weights = {weights:?}");
        let mut agent = tabular(STATES, 1, "td-lambda", &settings);
        let value = |weights: &[f64], state: usize| weights.iter().zip(&features[state]).map(|(w, x)| w * x).sum::<f64>();
        for episode in &episodes {
            let mut history = vec![weights.clone()];
            for horizon in 1..=episode.rewards.len() {
                weights = history[0].clone();
                for (time, &state) in episode.states[..horizon].iter().enumerate() {
                    let target = episode.lambda_return(time, horizon, lambda, |t| value(&history[t - 1], episode.states[t]));
                    let step = 0.3 * (target - value(&weights, state));
                    weights.iter_mut().zip(&features[state]).for_each(|(w, x)| *w += step * x);
                }
                history.push(weights.clone());
                let time = horizon - 1;
                feed(&mut agent, episode.states[time], episode.rewards[time], episode.states[horizon], episode.step(time).ending);
                let found: Vec<_> = (0..STATES).map(|state| agent.state_value(&[state as f32], None).unwrap()).collect();
                assert_close(&found, &(0..STATES).map(|state| value(&weights, state)).collect::<Vec<_>>(), 1e-10);
            }
        }
    }

    #[test]
    fn a_table_is_a_linear_model_on_one_hot_features(episodes in prop::collection::vec(episode(), 3), weights in numbers(10)) {
        let settings = format!("{RANDOM}, td_lambda = 0.8, traces = 'dutch', learning_rate = 0.2");
        let one_hot = |state: usize| std::array::from_fn::<f32, STATES, _>(|index| f32::from(index == state));
        let spaces = Spaces::new(Space::vector(&[0.0; STATES], &[1.0; STATES]), ACTIONS);
        let config = config("sarsa", &format!("{settings}, gamma = {GAMMA}, approximator = 'linear', initial_weights = {weights:?}"));
        let mut linear = Agent::for_spaces(&spaces, &config).unwrap();
        for (episode, time) in episodes.iter().flat_map(|episode| (0..episode.rewards.len()).map(move |time| (episode, time))) {
            linear.explore(&one_hot(episode.states[time]), None, 0).unwrap();
            linear.observe(episode.step(time), &one_hot(episode.states[time + 1]), None, 0).unwrap();
        }
        let all: Vec<f32> = (0..STATES).flat_map(one_hot).collect();
        prop_assert_eq!(linear.q_values(&all).unwrap(), learned("sarsa", &settings, &weights, &episodes).0);
    }

    #[test]
    fn greedy_expected_sarsa_and_an_undelayed_double_are_q_learning(episodes in prop::collection::vec(episode(), 3), weights in numbers(10)) {
        let greedy = "exploration_initial_eps = 0";
        let expected = learned("q-learning", greedy, &weights, &episodes);
        prop_assert_eq!(&learned("expected-sarsa", greedy, &weights, &episodes), &expected);
        let double = format!("{greedy}, double = true, target_update_interval = 1, target_clock = 'updates', tau = 1");
        prop_assert_eq!(&learned("q-learning", &double, &weights, &episodes), &expected);
    }

    #[test]
    fn the_residual_gradient_descends_the_squared_error(episode in episode(), weights in numbers(5)) {
        let loss = |weights: &[f64]| -> f64 {
            let value = |time: usize| weights[episode.states[time]];
            (0..episode.rewards.len()).map(|time| 0.5 * (episode.n_step(time, 2, value) - value(time)).powi(2)).sum()
        };
        let slope = |at: usize| {
            let mut moved = weights.clone();
            moved[at] += 1e-7;
            (loss(&weights) - loss(&moved)) / 1e-7
        };
        let found = summed_update("td", "gradient = 'residual', n_steps = 2", &weights, &episode).0;
        assert_close(&found, &(0..STATES).map(slope).collect::<Vec<_>>(), 1e-4);
    }
}

#[test]
fn double_picks_with_the_online_weights_and_values_with_the_target() {
    for (double, target) in [(false, 4.0), (true, 1.0)] {
        let weights = "initial_weights = [0, 0, 5, 3], initial_target_weights = [0, 0, 2, 8]";
        let mut agent = tabular(
            2,
            2,
            "q-learning",
            &format!(
                "{weights}, target_network = true, double = {double}, gamma = 0.5, learning_rate = 1"
            ),
        );
        let action = feed(&mut agent, 0, 0.0, 1, Ending::Continuing);
        assert_eq!(q(&mut agent, 0)[action], target);
    }
}
