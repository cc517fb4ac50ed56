//! The calls of a Rust program, each beside the plain case: `cargo bench --bench paths`.

use std::{hint::black_box, time::Instant};

use qlambda::{Agent, Builtin, Config, Environment, UserError};

const TASK: &str = "Acrobot-v1";
const STEPS: u64 = 20_000;
const ROWS: usize = 512;

/// The least of three turns, for each of the `units` in one.
fn microseconds(
    units: u64,
    mut work: impl FnMut() -> Result<(), UserError>,
) -> Result<f64, UserError> {
    (0..3).try_fold(f64::MAX, |least, _| {
        let start = Instant::now();
        work().map(|()| least.min(start.elapsed().as_secs_f64() * 1e6 / units as f64))
    })
}

fn main() -> Result<(), UserError> {
    let (mut config, mut env) =
        (Config::default(), Builtin::named(TASK)?.make(&Default::default())?);
    let mut own = Agent::for_spaces(&env.spec().spaces, &config)?;
    config.settings.eval_every = Some(0);
    let mut agent = Agent::new(Environment::builtin(TASK)?, &config)?;
    let learning = microseconds(STEPS, || Ok(agent.learn(STEPS).map(drop)?))?;

    let (mut observation, mut visited) = ([0.0; 6], Vec::new());
    env.reset(0, &mut observation)?;
    let own_loop = microseconds(STEPS, || {
        for seed in 0..STEPS {
            visited.extend(observation);
            let step = env.step(own.explore(&observation, None, 0)?, &mut observation)?;
            own.observe(step, &observation, None, 0)?;
            if step.ending.ends_episode() {
                env.reset(seed, &mut observation)?;
            }
        }
        Ok(())
    })?;
    println!(
        "A step of `learn` takes {learning:.1} µs, and one in a loop of one's own {own_loop:.1}."
    );

    let (policy, rows) = (agent.policy(), (visited.len() / observation.len()) as u64);
    let mut actor = policy.actor();
    let each = |width: usize, act: &mut dyn FnMut(&[f32]) -> qlambda::Result<i64>| {
        microseconds(rows, || {
            Ok(visited.chunks(width).try_for_each(|part| black_box(act(part)).map(drop))?)
        })
    };
    let alone = each(observation.len(), &mut |row| policy.act(row, None))?;
    let acting = each(observation.len(), &mut |row| actor.act(row, None))?;
    let batched =
        each(ROWS * observation.len(), &mut |batch| Ok(policy.act_batch(batch, None)?[0]))?;
    println!(
        "An action takes {alone:.2} µs by `act`, {acting:.2} by an `Actor`, and {batched:.2} by `act_batch`."
    );
    Ok(())
}
