//! The threads or the GPU that a learner computes on.

use std::sync::Arc;

use qlambda_nn::{Team, device::Device};
use serde::{Deserialize, Serialize};

use super::Learner;
use crate::{
    Result, Settings,
    device::{open_gpu, require_working},
    error::{ensure, invalid},
    settings,
};

/// Which work is large enough to be shared between threads, or given to a GPU.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Workload {
    pub shares_acting: bool,
    pub shares_updates: bool,
    pub can_use_gpu: bool,
    pub gains_from_gpu: bool,
}

impl Learner {
    /// Opens a GPU or starts threads, if there is work for them. A GPU that is asked for but
    /// absent is an error if the user `insists`, and otherwise gives a warning.
    pub fn equip(&mut self, settings: &Settings, insists: bool) -> Result<Option<String>> {
        let Workload { shares_acting, shares_updates, can_use_gpu, gains_from_gpu } = self.workload;
        let mut warning = None;
        let device = match settings.device {
            Some(settings::Device::Gpu) => {
                ensure!(
                    can_use_gpu,
                    "device = \"gpu\" needs a network, and no more than one of `actors`"
                );
                match open_gpu(false) {
                    Err(cause) if insists => return Err(invalid!("device = \"gpu\", but {cause}")),
                    opened => opened
                        .map_err(|cause| {
                            warning = Some(format!("this run goes on on the CPU, since {cause}"))
                        })
                        .ok(),
                }
            }
            Some(settings::Device::Auto) if can_use_gpu && gains_from_gpu => open_gpu(true).ok(),
            _ => None,
        };
        let threads = || crate::machine::threads(settings.threads);
        let is_worthwhile = device.is_none() && (shares_acting || shares_updates);
        self.team = (is_worthwhile && threads() > 1).then(|| Arc::new(Team::new(threads())));
        self.move_to(device).map(|()| warning)
    }

    pub fn move_to(&mut self, device: Option<Arc<dyn Device>>) -> Result<()> {
        self.estimators.iter_mut().for_each(|estimator| estimator.move_to(device.as_ref()));
        self.device = device;
        require_working(self.device.as_deref())
    }

    pub fn gpu(&self) -> Option<&str> {
        self.device.as_ref().map(|device| device.name())
    }

    /// Waits for what a device has yet to report, and fails if the device has.
    pub fn settle(&mut self) -> Result<()> {
        for index in 0..self.estimators.len() {
            let norm = self.estimators[index].finish_step();
            self.take_norm(norm)?;
        }
        require_working(self.device.as_deref())
    }

    /// Does `work` with the help of the team, if `is_large`.
    #[inline]
    pub(super) fn shared<T: Send>(
        &mut self,
        is_large: bool,
        work: impl FnOnce(&mut Self) -> T + Send,
    ) -> T {
        match self.team.clone().filter(|_| is_large) {
            Some(team) => team.run(|| work(self)),
            None => work(self),
        }
    }
}
