//! The one place that knows whether this build has a GPU back end.

use std::sync::Arc;

use qlambda_nn::device::Device;

use crate::{Error, Result};

/// The best adapter, once it has passed its self-test, or why it cannot be had. With `only_fast`,
/// there may simply be none.
#[cfg(feature = "gpu")]
pub(crate) fn open_gpu(only_fast: bool) -> Result<Option<Arc<dyn Device>>, String> {
    use qlambda_gpu::Gpu;
    let gpu = if only_fast { Gpu::open_fast()? } else { Some(Gpu::open()?) };
    let device = gpu.map(|gpu| Arc::new(gpu) as _);
    device.iter().try_for_each(qlambda_gpu::self_test)?;
    Ok(device)
}

#[cfg(not(feature = "gpu"))]
pub(crate) fn open_gpu(only_fast: bool) -> Result<Option<Arc<dyn Device>>, String> {
    if only_fast {
        Ok(None)
    } else {
        Err("qlambda was built without its Cargo feature `gpu`".into())
    }
}

pub(crate) fn require_working(device: Option<&dyn Device>) -> Result<()> {
    device.and_then(Device::failure).map_or(Ok(()), |cause| Err(Error::Device(cause)))
}

#[cfg(all(test, feature = "gpu"))]
mod tests {
    use qlambda_gpu::Gpu;

    use super::*;
    use crate::{Agent, Environment, Space, Spaces, Step};

    fn move_to_gpu(agent: &mut Agent) -> Option<Arc<Gpu>> {
        let gpu = Arc::new(Gpu::open().inspect_err(|why| qlambda_gpu::skip(why)).ok()?);
        agent.learner_mut().move_to(Some(gpu.clone())).unwrap();
        Some(gpu)
    }

    #[test]
    fn an_update_takes_two_submissions_and_one_wait() {
        let replay = "learning_starts = 8\ntrain_freq = 1\nbatch_size = 4\nbuffer_size = 100";
        for (name, settings, steps) in [
            ("dqn", replay, 1),
            ("rainbow", replay, 1),
            ("qr-dqn", replay, 1),
            ("der", replay, 1),
            ("double-dqn", &format!("{replay}\npopart = true\naverage_updates = 5"), 1),
            ("pqn", "n_envs = 1\ntrain_freq = 150\nbatch_size = 50\ngradient_steps = 3", 150),
        ] {
            let config =
                format!("agent = '{name}'\nconv = [[4, 3, 1]]\nnet_arch = [8]\n{settings}");
            let spaces = Spaces::new(Space::bytes(&[6, 6, 2], 255), 3);
            let mut agent = Agent::for_spaces(&spaces, &config.parse().unwrap()).unwrap();
            let Some(gpu) = move_to_gpu(&mut agent) else { return };
            let mut updates = 0;
            for step in 0..steps + 40 {
                agent.explore(&[step as f32; 72], None, 0).unwrap();
                let (before, [submissions, waits]) = (agent.updates(), gpu.counts());
                agent.observe(Step::new(1.0, false), &[step as f32 + 1.0; 72], None, 0).unwrap();
                let made = agent.updates() - before;
                if made > 0 && step > 10 {
                    assert_eq!(gpu.counts(), [submissions + 2 * made, waits + made], "{name}");
                    updates += made;
                }
            }
            assert!(updates >= 3, "{name}");
        }
    }

    #[test]
    fn a_lost_gpu_is_an_error_that_leaves_the_last_save() {
        let folder = tempfile::tempdir().unwrap();
        let config = "agent = 'dqn'\nlearning_starts = 10\ntrain_freq = 1\ngradient_steps = 1\nnet_arch = [8]";
        let environment = || Environment::builtin("CartPole-v1").unwrap();
        let agent = Agent::new(environment(), &config.parse().unwrap()).unwrap();
        let mut agent = agent.in_folder(folder.path()).unwrap();
        let Some(gpu) = move_to_gpu(&mut agent) else { return };
        let saved = agent.learn(20).unwrap().fingerprint();

        gpu.close();
        assert!(matches!(agent.evaluate(1), Err(Error::Device(_))));
        assert!(matches!(agent.learn(20), Err(Error::Device(_))));
        assert!(agent.checkpoint().is_err());
        let mut resumed = Agent::resume(folder.path(), &Default::default()).unwrap();
        assert_eq!(resumed.fingerprint(), saved);
        resumed.connect(environment()).unwrap();
        assert_eq!(resumed.learn(20).unwrap().steps(), 40);
    }
}
