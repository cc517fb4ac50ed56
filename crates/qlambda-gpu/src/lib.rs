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
mod recurrence;
mod self_test;
mod visibility;

use std::{
    process,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use adapter::Wanted;
use passes::Passes;
use qlambda_nn::{
    Inputs,
    device::{Change, Device, Handle, OptimizerStep},
    program::Program,
};
use recorder::{Array, Recorder, Ticket};
pub use self_test::self_test;

/// An open adapter, which is a [`Device`] for networks.
pub struct Gpu {
    name: String,
    process: u32,
    recorder: Mutex<Recorder>,
}

impl Gpu {
    /// Opens the best adapter, even one in software, or says why it cannot. It keeps to those that
    /// `CUDA_VISIBLE_DEVICES` allows. `QLAMBDA_GPU` chooses among them, by a number from 0 or by a
    /// part of the name.
    pub fn open() -> Result<Self, String> {
        Self::open_best(Wanted::Any)?.ok_or_else(|| adapter::NO_DRIVER.into())
    }

    /// The same among the adapters that are likely to beat the CPU, of which there may be none.
    pub fn open_fast() -> Result<Option<Self>, String> {
        Self::open_best(Wanted::Fast)
    }

    fn open_best(wanted: Wanted) -> Result<Option<Self>, String> {
        // Threads take turns, since opening a card from several at once can crash NVIDIA's driver.
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let mut first_failure = None;
        for adapter in adapter::candidates(wanted)? {
            let name = adapter::name(&adapter);
            let recorder =
                adapter::open(&adapter).map(|(device, queue)| Recorder::new(device, queue));
            match recorder.and_then(|recorder| recorder.failure().map_or(Ok(recorder), Err)) {
                Ok(recorder) => {
                    return Ok(Some(Self {
                        name,
                        process: process::id(),
                        recorder: Mutex::new(recorder),
                    }));
                }
                Err(cause) => {
                    first_failure = first_failure.or(Some(format!("{name} failed: {cause}")))
                }
            }
        }
        first_failure.map_or(Ok(None), Err)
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
        let recorder = self.recorder.lock().unwrap_or_else(PoisonError::into_inner);
        if process::id() != self.process {
            recorder.fail(|| "this process was forked from the one that opened it".into());
        }
        recorder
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

fn downcast<T: 'static>(handle: &Handle) -> &T {
    handle.downcast_ref().expect("the handle is one of this kind of device")
}

fn passes(workspace: &Handle) -> MutexGuard<'_, Passes> {
    downcast::<Mutex<Passes>>(workspace).lock().unwrap_or_else(PoisonError::into_inner)
}

impl Device for Gpu {
    fn name(&self) -> &str {
        &self.name
    }

    fn failure(&self) -> Option<String> {
        self.recorder().failure()
    }

    fn largest_array(&self) -> usize {
        self.recorder().largest_array()
    }

    fn zeros(&self, floats: usize) -> Handle {
        Arc::new(self.recorder().array(floats))
    }

    fn write(&self, array: &Handle, floats: &[f32]) {
        self.recorder().upload(downcast(array), bytemuck::cast_slice(floats));
    }

    fn read(&self, array: &Handle) -> Handle {
        let array: &Array = downcast(array);
        self.recorder().download(array, array.floats)
    }

    fn change(&self, array: &Handle, change: Change) {
        arrays::change(&mut self.recorder(), downcast(array), change);
    }

    fn workspace(&self, program: &Program) -> Handle {
        Arc::new(Mutex::new(Passes::new(program.clone(), &mut self.recorder())))
    }

    fn forward(&self, workspace: &Handle, parameters: &Handle, inputs: Inputs) -> Handle {
        passes(workspace).forward(&mut self.recorder(), downcast(parameters), inputs)
    }

    fn last_states(&self, workspace: &Handle) -> Handle {
        passes(workspace).recurrence.last_states(&mut self.recorder())
    }

    fn backward(
        &self,
        workspace: &Handle,
        parameters: &Handle,
        output_gradient: &[f32],
        gradient: &Handle,
    ) {
        passes(workspace).backward(
            &mut self.recorder(),
            downcast(parameters),
            output_gradient,
            downcast(gradient),
        );
    }

    fn optimize(&self, step: OptimizerStep) -> Handle {
        arrays::optimize(&mut self.recorder(), step)
    }

    fn submit(&self) {
        self.recorder().submit();
    }

    fn synchronize(&self, ticket: &Handle) -> Vec<f32> {
        self.recorder().redeem(downcast::<Ticket>(ticket))
    }
}

impl std::fmt::Debug for Gpu {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_tuple("Gpu").field(&self.name).finish()
    }
}
