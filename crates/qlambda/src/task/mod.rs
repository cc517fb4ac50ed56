//! What users bring: tables, models with their exact solvers, and environments.

pub(crate) mod data;
pub(crate) mod env;
pub(crate) mod mdp;
pub(crate) mod solve;
