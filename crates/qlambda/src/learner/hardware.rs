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
    /// About the floats in the largest array that a GPU would hold.
    pub largest_array: usize,
}

impl Workload {
    fn open(self, choice: Option<settings::Device>) -> Result<Option<Arc<dyn Device>>, String> {
        let device = match choice {
            Some(settings::Device::Gpu) => open_gpu(false)?,
            Some(settings::Device::Auto) if self.can_use_gpu && self.gains_from_gpu => {
                open_gpu(true)?
            }
            _ => None,
        };
        match device.as_ref().filter(|own| own.largest_array() < self.largest_array) {
            None => Ok(device),
            Some(own) => Err(format!(
                "{} holds arrays of at most {} MiB, and this needs one of {} MiB; lower `batch_size` or `net_arch`",
                own.name(),
                own.largest_array() >> 18,
                self.largest_array >> 18
            )),
        }
    }
}

impl Learner {
    /// Opens a GPU or starts threads, if there is work for them. A GPU that cannot be had is an error
    /// if the user `insists` on one, and otherwise gives a warning.
    pub fn equip(&mut self, settings: &Settings, insists: bool) -> Result<Option<String>> {
        let is_asked_for = settings.device == Some(settings::Device::Gpu);
        ensure!(
            self.workload.can_use_gpu || !is_asked_for,
            "device = \"gpu\" needs a network, and no more than one of `actors`"
        );
        let (device, warning) = match self.workload.open(settings.device) {
            Ok(device) => (device, None),
            Err(cause) if insists && is_asked_for => {
                return Err(invalid!("device = \"gpu\", but {cause}"));
            }
            Err(cause) => (None, Some(format!("learning on the CPU, since {cause}"))),
        };
        let threads = || crate::machine::threads(settings.threads);
        let Workload { shares_acting, shares_updates, .. } = self.workload;
        let is_worthwhile = device.is_none() && (shares_acting || shares_updates);
        self.team = (is_worthwhile && threads() > 1).then(|| Arc::new(Team::new(threads())));
        self.move_to(device).map(|()| warning)
    }

    /// Advice for a user who did not choose a device, if the network is large.
    pub fn gpu_hint(&self) -> Option<String> {
        let hint = "this network is large, and may learn faster on a GPU: try device = \"auto\", or set device = \"cpu\" to hide this hint";
        let Workload { can_use_gpu, gains_from_gpu, .. } = self.workload;
        (cfg!(feature = "gpu") && can_use_gpu && gains_from_gpu).then(|| hint.into())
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
