//! Turns Ctrl-C and SIGTERM into a request to save and stop.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use signal_hook::{
    consts::{SIGINT, SIGTERM},
    flag,
};

pub struct Signals {
    received: Arc<AtomicUsize>,
    /// Tells the watching thread when the command is over.
    _alive: Arc<()>,
}

impl Signals {
    /// `interrupt` is called twice a second while a signal has gone unheeded for over a second.
    pub fn install(interrupt: fn()) -> Self {
        let (received, impatient) =
            (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicBool::new(false)));
        for signal in [SIGINT, SIGTERM] {
            // Without a handler the signal ends the process, and the last save still stands.
            flag::register_conditional_shutdown(signal, 128 + signal, impatient.clone()).ok();
            flag::register_usize(signal, received.clone(), signal as usize).ok();
        }
        // A second signal ends the process at once, for a hang that nothing interrupts. It must come
        // a while after the first, since `timeout` and others deliver each signal twice.
        let alive = Arc::new(());
        let (watched, running) = (received.clone(), Arc::downgrade(&alive));
        thread::spawn(move || {
            while running.strong_count() > 0 && watched.load(Relaxed) == 0 {
                thread::sleep(Duration::from_millis(200));
            }
            thread::sleep(Duration::from_secs(1));
            impatient.store(true, Relaxed);
            while running.strong_count() > 0 {
                interrupt();
                thread::sleep(Duration::from_millis(500));
            }
        });
        Self { received, _alive: alive }
    }

    /// Takes the end of standard input for SIGTERM, so that a worker never outlives its sweep.
    pub fn stop_at_end_of_input(&self) {
        let received = self.received.clone();
        thread::spawn(move || {
            std::io::copy(&mut std::io::stdin(), &mut std::io::sink()).ok();
            received.store(SIGTERM as usize, Relaxed);
        });
    }

    /// The status to exit with, if a signal has come.
    pub fn exit_status(&self) -> Option<u8> {
        Some(self.received.load(Relaxed) as u8)
            .filter(|&signal| signal > 0)
            .map(|signal| 128 + signal)
    }
}
