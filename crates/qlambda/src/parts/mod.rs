//! The parts that a learner is built from. Each owns its state, and says what it needs.

pub(crate) mod boosting;
pub(crate) mod explore;
pub(crate) mod features;
pub(crate) mod heads;
pub(crate) mod qfunction;
pub(crate) mod replay;
pub(crate) mod returns;
