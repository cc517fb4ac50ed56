//! Acts with a saved policy, and no Python: `cargo run --example act RUN 0 0 0.05 0`.

use qlambda::{Policy, UserError};

fn main() -> Result<(), UserError> {
    let mut words = std::env::args().skip(1);
    let path =
        words.next().ok_or("give a run or a policy file, and then an observation's numbers")?;
    let observation: Vec<f32> = words.map(|word| word.parse()).collect::<Result<_, _>>()?;

    // To ship one file, embed the policy: `Policy::from_bytes(include_bytes!(...))`.
    let policy = Policy::load(path)?;
    let mut actor = policy.actor();
    println!("values: {:?}", actor.q_values(&observation)?);
    println!("action: {:?}", policy.spaces().action_values(actor.act(&observation, None)?));
    Ok(())
}
