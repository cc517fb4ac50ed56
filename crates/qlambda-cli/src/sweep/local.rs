//! This machine's cores and memory as the workers of a sweep.

use std::{
    ffi::OsString,
    fs::File,
    io::Write,
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use qlambda::{Environment, Error, Result, free_memory};
use sysinfo::{ProcessesToUpdate, System};

use super::{Capacity, Order, Workers};

pub const OUTPUT_FILE: &str = "output.txt";

pub struct Processes {
    pub program: Vec<OsString>,
    /// The user's limit, in bytes.
    pub memory: Option<f64>,
}

impl Workers for Processes {
    fn capacity(&self) -> Result<Capacity> {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        Ok(Capacity { cores, bytes: self.memory.unwrap_or_else(free_memory), shares_cores: true })
    }

    fn attempt(&self, order: &Order, should_stop: &dyn Fn() -> bool) -> Result<String> {
        let path = order.run.join(OUTPUT_FILE);
        let open = || File::options().create(true).append(true).open(&path);
        let mut command = Command::new(&self.program[0]);
        command.args(&self.program[1..]).arg("work").arg(format!("--env={}", order.env));
        command.arg(format!("--threads={}", order.threads)).arg("--").arg(&order.run);
        command.stdout(open().map_err(Error::io(&path))?).stderr(open().map_err(Error::io(&path))?);
        let failure = || Error::io(self.program[0].as_ref());
        let mut child = command.stdin(Stdio::piped()).spawn().map_err(failure())?;
        while child.try_wait().map_err(failure())?.is_none() && !should_stop() {
            // On Windows, loading NumPy's or SciPy's libraries waits for any read of standard input
            // to end, and the worker is always reading. Each byte ends one read.
            child.stdin.as_mut().map(|input| input.write_all(b"\n"));
            thread::sleep(Duration::from_millis(10));
        }
        // Waiting closes its input, on which it saves and stops.
        Ok(child.wait().map_err(failure())?.to_string())
    }
}

fn own_memory() -> f64 {
    let (mut system, Ok(pid)) = (System::new(), sysinfo::get_current_pid()) else { return 0.0 };
    system.refresh_processes(ProcessesToUpdate::Some(&[pid]), false);
    system.process(pid).map_or(0.0, |process| process.memory() as f64)
}

/// The memory of a worker, apart from its agent's.
#[derive(Clone, Copy, Default)]
pub struct Footprint {
    /// Of the program, with the environment's modules.
    pub process: f64,
    /// Of each copy of the environment.
    pub copy: f64,
}

impl Footprint {
    /// The first copy also pays for imports, so the second is the one that is weighed. It comes from
    /// a `twin` of the source, since two copies of one simulator would be stepped to compare them.
    pub fn measure(
        environment: &mut Environment,
        twin: impl FnOnce() -> Result<Environment>,
    ) -> Result<Self> {
        let _first = environment.make(1)?;
        // The copies of an MDP file share its table.
        let (mut twin, process) =
            (environment.checksum().is_none().then(twin).transpose()?, own_memory());
        let _second = twin.as_mut().unwrap_or(environment).make(1)?;
        Ok(Self { process, copy: (own_memory() - process).max(0.0) })
    }
}
