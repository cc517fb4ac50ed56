//! The threads or the GPU that a learner computes on.

use std::sync::Arc;

use qlambda_nn::{ThreadPool, device::Device};

use crate::{
    Result, Settings,
    base::{
        device::open_gpu,
        error::{ensure, invalid},
        machine, settings,
    },
};

type Gpu = Option<Arc<dyn Device>>;

/// Which work is large enough to be shared between threads, or given to a GPU.
#[derive(Clone, Copy, Default)]
pub(crate) struct Workload {
    pub shares_acting: bool,
    pub shares_updates: bool,
    pub can_use_gpu: bool,
    pub gains_from_gpu: bool,
    /// About the floats in the largest array that a GPU would hold.
    pub largest_array: usize,
}

impl Workload {
    fn open(self, choice: Option<settings::Device>) -> Result<Gpu, String> {
        let device = match choice {
            Some(settings::Device::Gpu) => open_gpu(false)?,
            Some(settings::Device::Auto) if self.can_use_gpu && self.gains_from_gpu => {
                open_gpu(true)?
            }
            _ => None,
        };
        match device.as_ref().filter(|gpu| gpu.largest_array() < self.largest_array) {
            None => Ok(device),
            Some(gpu) => Err(format!(
                "{} holds arrays of at most {} MiB, and this needs one of {} MiB; lower `batch_size` or `net_arch`",
                gpu.name(),
                gpu.largest_array() >> 18,
                self.largest_array >> 18
            )),
        }
    }
}

pub(crate) struct Hardware {
    workload: Workload,
    pool: ThreadPool,
    pub(super) device: Gpu,
}

impl Hardware {
    pub fn new(workload: Workload) -> Self {
        Self { workload, pool: ThreadPool::default(), device: None }
    }

    /// Opens a GPU or starts threads, if there is work for them. A GPU that cannot be had is an error
    /// if it `is_required`, and otherwise gives a warning.
    pub fn open(
        &mut self,
        settings: &Settings,
        is_required: bool,
    ) -> Result<(Gpu, Option<String>)> {
        let is_asked_for = settings.device == Some(settings::Device::Gpu);
        ensure!(
            self.workload.can_use_gpu || !is_asked_for,
            "device = \"gpu\" needs a network, no factored actions, lists or embeddings, and no more than one of `actors`"
        );
        let (device, warning) = match self.workload.open(settings.device) {
            Ok(device) => (device, None),
            Err(cause) if is_required && is_asked_for => {
                return Err(invalid!("device = \"gpu\", but {cause}"));
            }
            Err(cause) => (None, Some(format!("learning on the CPU, since {cause}"))),
        };
        if device.is_none() && (self.workload.shares_acting || self.workload.shares_updates) {
            self.pool = ThreadPool::new(machine::threads(settings.threads));
        }
        Ok((device, warning))
    }

    /// Advice for a user who did not choose a device, if the network is large.
    pub fn gpu_hint(&self) -> Option<String> {
        let hint = "this network is large, and may learn faster on a GPU: try device = \"auto\", or set device = \"cpu\" to hide this hint";
        let Workload { can_use_gpu, gains_from_gpu, .. } = self.workload;
        (cfg!(feature = "gpu") && can_use_gpu && gains_from_gpu).then(|| hint.into())
    }

    pub fn device(&self) -> Option<&dyn Device> {
        self.device.as_deref()
    }

    #[inline]
    pub(super) fn for_acting<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        if self.workload.shares_acting { self.pool.run(work) } else { work() }
    }

    #[inline]
    pub(super) fn for_update<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        if self.workload.shares_updates { self.pool.run(work) } else { work() }
    }
}
