//! What every layer shares: errors, spaces, settings, random streams, named state and files.

pub(crate) mod actions;
pub(crate) mod atomic;
pub(crate) mod device;
pub(crate) mod duration;
pub(crate) mod error;
pub(crate) mod layout;
pub(crate) mod machine;
pub(crate) mod moments;
pub(crate) mod monitor;
pub(crate) mod need;
pub(crate) mod output;
pub(crate) mod random;
pub(crate) mod schedule;
pub(crate) mod settings;
pub(crate) mod space;
pub(crate) mod state;
pub(crate) mod step;
