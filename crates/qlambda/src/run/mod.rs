//! A run's folder: its logs, its policies and its checkpoint.

mod checkpoint;
mod chunks;
mod folder;
mod history;
mod lock;
mod logs;
mod record;
mod store;
mod tensorboard;

pub use history::{History, Series};
pub(crate) use store::{Contents, Store};
