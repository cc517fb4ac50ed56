//! What can go wrong.

use std::{
    io,
    path::{Path, PathBuf},
};

/// An error from the user's own code: an environment, features or a policy.
pub type UserError = Box<dyn std::error::Error + Send + Sync>;

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Every failure of this crate. Each message names its cause and place.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting, an argument or a file cannot be used. Nothing was changed.
    #[error("{0}")]
    Invalid(String),
    /// The environment gave something that its spaces rule out.
    #[error("{place}: {problem}")]
    BadOutput {
        /// When it happened, such as "step 1200".
        place: String,
        /// What was wrong.
        problem: String,
    },
    /// The user's own code failed.
    #[error("{place}: {source}")]
    User {
        /// When it happened, such as "step 1200".
        place: String,
        /// The error that the code gave.
        source: UserError,
    },
    /// The values grew without bound.
    #[error(
        "step {step}: the values diverged (one reached {value:.3e}); lower learning_rate, or scale down large observations"
    )]
    Diverged {
        /// Steps taken until then.
        step: u64,
        /// The value that was out of range.
        value: f64,
    },
    /// The GPU was lost, or ran out of memory.
    #[error(
        "the GPU failed ({0}); the last save is whole, and can go on there or with device = \"cpu\""
    )]
    Device(String),
    /// A [`Monitor`](crate::Monitor) stopped an evaluation before it had a result.
    #[error("interrupted")]
    Interrupted,
    /// A file could not be read or written.
    #[error("{}: {source}", path.display())]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// The system's error.
        source: io::Error,
    },
}

impl Error {
    /// For `map_err` on operations with `path`.
    pub fn io(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { path: path.to_owned(), source }
    }

    /// For `map_err` on what was read from `path`.
    pub(crate) fn within(path: &Path) -> impl FnOnce(Self) -> Self {
        move |error| Self::Invalid(format!("{}: {error}", path.display()))
    }

    pub(crate) fn user(place: impl ToString) -> impl FnOnce(UserError) -> Self {
        move |source| match source.downcast::<BadOutput>() {
            Ok(bad) => Self::BadOutput { place: place.to_string(), problem: bad.0 },
            Err(source) => match source.downcast_ref() {
                Some(Self::Device(cause)) => Self::Device(cause.clone()),
                _ => Self::User { place: place.to_string(), source },
            },
        }
    }
}

/// The [`UserError`] for output that breaks the environment's own spaces.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadOutput(pub String);

/// The [`UserError`] of an environment that was stopped from outside, as by Ctrl-C. It is no
/// fault of the step, so training tries that step again.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Interruption(pub UserError);

/// An [`Error::Invalid`] with a formatted message.
macro_rules! invalid {
    ($($message:tt)*) => { $crate::Error::Invalid(format!($($message)*)) };
}

/// Returns an [`Error::Invalid`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::base::error::invalid!($($message)*));
        }
    };
}
pub(crate) use {ensure, invalid};

/// `; did you mean ...?` if one of `known` is close to `typed`, and otherwise nothing.
pub fn suggestion<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let likeness = |name: &str| strsim::jaro_winkler(&typed.to_lowercase(), &name.to_lowercase());
    let closest =
        known.into_iter().map(|name| (likeness(name), name)).max_by(|a, b| a.0.total_cmp(&b.0));
    match closest {
        Some((likeness, name)) if likeness > 0.82 => format!("; did you mean `{name}`?"),
        _ => String::new(),
    }
}
