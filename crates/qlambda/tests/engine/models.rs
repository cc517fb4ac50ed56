//! Models from functions, and the long-run average.

use std::sync::Arc;

use qlambda::{
    Agent, Branch, Config, Dynamics, Environment, FunctionOptions, Mdp, Problem, StateNumbers,
    UserError, settings::Table, solve,
};

/// Two queues in a row, in continuous time, where each customer costs 1 for a unit of time.
struct Tandem {
    room: u8,
}

const RATES: [f64; 3] = [1.0, 2.0, 3.0];

impl Dynamics for Tandem {
    type State = [u8; 2];
    type Action = ();

    fn actions(&mut self, _: &[u8; 2], actions: &mut Vec<()>) -> Result<(), UserError> {
        actions.push(());
        Ok(())
    }

    fn outcomes(
        &mut self,
        &[a, b]: &[u8; 2],
        (): &(),
        outcomes: &mut Vec<Branch<[u8; 2]>>,
    ) -> Result<(), UserError> {
        let moved = u8::from(a > 0 && b < self.room);
        let following =
            [[(a + 1).min(self.room), b], [a - moved, b + moved], [a, b.saturating_sub(1)]];
        outcomes.extend(following.into_iter().zip(RATES).map(|(next, rate)| Branch {
            probability: rate,
            next_state: Some(next),
            reward: 0.0,
            time: Some(f64::from(a + b)),
        }));
        Ok(())
    }

    fn state_name(&self, state: &[u8; 2]) -> String {
        format!("{state:?}")
    }

    fn action_name(&self, (): &()) -> String {
        "wait".into()
    }

    fn state_numbers(&self, states: &[[u8; 2]]) -> Option<StateNumbers> {
        let numbers = states.as_flattened().iter().map(|&count| count.into()).collect();
        Some(StateNumbers { width: 2, fields: Vec::new(), numbers })
    }
}

fn tandem(room: u8) -> Arc<Mdp> {
    let options = FunctionOptions { costs: true, rates: true, ..FunctionOptions::default() };
    Mdp::from_function(&mut Tandem { room }, vec![([0, 0], 1.0)], options, &mut ())
        .unwrap()
        .mdp
        .into()
}

#[test]
fn queues_in_a_row_have_jacksons_product_form() {
    let mdp = tandem(70);
    let solution = solve(&mdp, &Problem::average(), &mut ()).unwrap();
    let (gain, bound) = (solution.start_gain().unwrap(), solution.error_bound.unwrap());
    assert!((gain - 1.5).abs() <= bound && bound < 1e-6, "{gain} {bound}");
    let numbers = mdp.state_numbers().unwrap();
    for (state, share) in solution.shares(&mut ()).unwrap().into_iter().enumerate() {
        let &[a, b] = numbers.of(state) else { panic!("a state has two numbers") };
        assert!((share - 0.5f64.powf(a) * 3f64.powf(-b) / 3.0).abs() < 1e-10);
    }
}

#[test]
fn a_policy_that_was_trained_in_a_model_is_scored_in_it() {
    let mdp = tandem(3);
    let environment = Environment::from_model(mdp.clone(), &Table::new()).unwrap();
    let agent = Agent::new(environment, &Config::new("q-learning")).unwrap();
    let problem =
        Problem { policy: Some(agent.policy().in_model(&mdp).unwrap()), ..Problem::average() };
    let [own, best] =
        [problem, Problem::average()].map(|problem| solve(&mdp, &problem, &mut ()).unwrap());
    assert!((own.start_gain().unwrap() - best.start_gain().unwrap()).abs() < 1e-9);
}
