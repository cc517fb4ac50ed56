//! The networks of `qlambda-nn` on NVIDIA, AMD, Intel and Apple GPUs, through wgpu's compute
//! kernels. It needs the card's driver and no toolkit.
//!
//! No kernel uses atomics, and each sum has an order that follows from the shapes alone, so the same
//! work gives the same bits on the same card and driver.

#![forbid(unsafe_code)]

mod adapter;
mod arrays;
mod kernels;
mod passes;
mod recorder;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use adapter::Wanted;
use passes::Passes;
use qlambda_nn::{
    Inputs,
    device::{Change, Descent, Device, Handle},
    layout::Layout,
};
use recorder::{Array, Recorder, Ticket};

/// An open adapter, which is a [`Device`] for networks.
pub struct Gpu {
    name: String,
    recorder: Mutex<Recorder>,
}

impl Gpu {
    /// Opens the best adapter of the wanted kind, or says why there is none. The environment
    /// variable `QLAMBDA_GPU` chooses among several, by a number from 0 or by a part of the name.
    pub fn open(wanted: Wanted) -> Result<Self, String> {
        let (name, device, queue) = adapter::open(wanted)?;
        let recorder = Recorder::new(device, queue);
        match recorder.failure() {
            Some(cause) => Err(format!("{name} cannot run the kernels: {cause}")),
            None => Ok(Self { name, recorder: Mutex::new(recorder) }),
        }
    }

    /// How often it has been handed work so far, and how often it was waited for.
    pub fn counts(&self) -> [u64; 2] {
        self.recorder().counts
    }

    /// Gives its memory back at once. From then on it is a lost device.
    pub fn close(&self) {
        self.recorder().close();
    }

    fn recorder(&self) -> MutexGuard<'_, Recorder> {
        self.recorder.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Says that a test did nothing, for want of an adapter. With `QLAMBDA_REQUIRE_GPU` set, it fails.
#[doc(hidden)]
pub fn skip(why: &str) {
    use std::io::Write;
    assert!(std::env::var_os("QLAMBDA_REQUIRE_GPU").is_none(), "{why}");
    // The test harness would hide what `eprintln!` writes.
    let test = std::thread::current();
    writeln!(std::io::stderr(), "SKIPPED {}: {why}", test.name().unwrap_or("a test")).ok();
}

fn own<T: 'static>(handle: &Handle) -> &T {
    handle.downcast_ref().expect("the handle is one of this kind of device")
}

fn passes(workspace: &Handle) -> MutexGuard<'_, Passes> {
    own::<Mutex<Passes>>(workspace).lock().unwrap_or_else(PoisonError::into_inner)
}

impl Device for Gpu {
    fn name(&self) -> &str {
        &self.name
    }

    fn failure(&self) -> Option<String> {
        self.recorder().failure()
    }

    fn zeros(&self, floats: usize) -> Handle {
        Arc::new(self.recorder().array(floats))
    }

    fn write(&self, array: &Handle, floats: &[f32]) {
        self.recorder().upload(own(array), bytemuck::cast_slice(floats));
    }

    fn read(&self, array: &Handle) -> Handle {
        let array: &Array = own(array);
        self.recorder().download(array, array.floats)
    }

    fn change(&self, array: &Handle, change: Change) {
        arrays::change(&mut self.recorder(), own(array), change);
    }

    fn workspace(&self, layout: Layout) -> Handle {
        Arc::new(Mutex::new(Passes::new(layout, &mut self.recorder())))
    }

    fn forward(&self, workspace: &Handle, parameters: &Handle, inputs: Inputs) -> Handle {
        passes(workspace).forward(&mut self.recorder(), own(parameters), inputs)
    }

    fn backward(
        &self,
        workspace: &Handle,
        parameters: &Handle,
        of_outputs: &[f32],
        gradient: &Handle,
    ) {
        passes(workspace).backward(
            &mut self.recorder(),
            own(parameters),
            of_outputs,
            own(gradient),
        );
    }

    fn descend(&self, descent: Descent) -> Handle {
        arrays::descend(&mut self.recorder(), descent)
    }

    fn submit(&self) {
        self.recorder().submit();
    }

    fn wait(&self, ticket: &Handle) -> Vec<f32> {
        self.recorder().redeem(own::<Ticket>(ticket))
    }
}

impl std::fmt::Debug for Gpu {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_tuple("Gpu").field(&self.name).finish()
    }
}
