//! The types of settings that hold numbers, lists or tables as well as words.

use super::{
    choices::is_word,
    value::{Setting, Table, Value},
};

pub use qlambda_nn::Convolution;

impl Setting for Convolution {
    fn expected() -> String {
        "[channels, kernel, stride]".into()
    }

    fn from_value(value: &Value) -> Option<Self> {
        let [channels, kernel, stride] = Vec::from_value(value)?.try_into().ok()?;
        Some(Self { channels, kernel, stride })
    }

    fn to_value(&self) -> Value {
        vec![self.channels, self.kernel, self.stride].to_value()
    }
}

/// Defines an enum that is either a count or one special value.
macro_rules! count_or {
    ($(#[$doc:meta])* $name:ident { $count:ident, $(#[$other_doc:meta])* $other:ident = $written:expr }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name {
            /// This many.
            $count(usize),
            $(#[$other_doc])*
            $other,
        }

        impl Setting for $name {
            fn expected() -> String {
                format!("a count or {}", $written)
            }

            fn from_value(value: &Value) -> Option<Self> {
                if *value == Value::from($written) || is_word(value, &$written.to_string()) {
                    return Some(Self::$other);
                }
                usize::from_value(value).map(Self::$count)
            }

            fn to_value(&self) -> Value {
                match self {
                    Self::$count(count) => count.to_value(),
                    Self::$other => $written.into(),
                }
            }
        }
    };
}

count_or! {
    /// How many rewards a return may hold.
    NSteps {
        Steps,
        /// All until the episode ends.
        Episode = "episode"
    }
}

count_or! {
    /// Updates in one round.
    GradientSteps {
        Updates,
        /// As many as steps were collected.
        PerStep = -1
    }
}

count_or! {
    /// Samples in one update.
    BatchSize {
        Samples,
        /// Every transition of a dataset, once.
        All = "all"
    }
}

/// Whether a network has a recurrent state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    /// It has none.
    Off,
    /// It has one of the default width.
    On,
    /// It has one of this width.
    Width(usize),
}

impl Setting for Memory {
    fn expected() -> String {
        "true, false or a width".into()
    }

    fn from_value(value: &Value) -> Option<Self> {
        let switch = |is_on| if is_on { Self::On } else { Self::Off };
        usize::from_value(value).map(Self::Width).or_else(|| bool::from_value(value).map(switch))
    }

    fn to_value(&self) -> Value {
        match self {
            Self::Width(width) => width.to_value(),
            _ => (*self == Self::On).into(),
        }
    }
}

/// How `gamma` is written: a number, or "auto".
pub(super) struct Gamma(f64);

impl super::Settings {
    pub(crate) fn has_memory(&self) -> bool {
        self.memory.is_some_and(|memory| memory != Memory::Off)
    }

    /// The value of `gamma` that files and commands write as "auto".
    pub const AUTO_GAMMA: f64 = f64::NEG_INFINITY;
}

impl From<f64> for Gamma {
    fn from(gamma: f64) -> Self {
        Self(gamma)
    }
}

impl From<Gamma> for f64 {
    fn from(gamma: Gamma) -> Self {
        gamma.0
    }
}

impl Setting for Gamma {
    fn expected() -> String {
        "a number or auto".into()
    }

    fn from_value(value: &Value) -> Option<Self> {
        let auto = is_word(value, "auto").then_some(super::Settings::AUTO_GAMMA);
        auto.or(f64::from_value(value).filter(|gamma| gamma.is_finite())).map(Self)
    }

    fn to_value(&self) -> Value {
        if self.0 == super::Settings::AUTO_GAMMA { "auto".into() } else { self.0.to_value() }
    }
}

/// The share α of the log-policy that Munchausen learning adds to each reward.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Munchausen(pub f64);

impl Munchausen {
    pub(crate) fn scale(self) -> Option<f64> {
        (self.0 > 0.0).then_some(self.0)
    }
}

impl Setting for Munchausen {
    fn expected() -> String {
        "true, false or a number".into()
    }

    fn from_value(value: &Value) -> Option<Self> {
        f64::from_value(value).or_else(|| Some(0.9 * f64::from(bool::from_value(value)?))).map(Self)
    }

    fn to_value(&self) -> Value {
        self.0.to_value()
    }
}

/// The time between saves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interval {
    /// This many steps; 0 means never.
    Steps(u64),
    /// This many seconds.
    Seconds(u64),
}

impl Setting for Interval {
    fn expected() -> String {
        "a count of steps as in \"5M\", or a time as in \"30s\", \"5min\" or \"1h\"".into()
    }

    fn from_value(value: &Value) -> Option<Self> {
        let text = value.as_str().unwrap_or_default().trim();
        let mut units = [("s", 1), ("min", 60), ("h", 3600)].into_iter();
        match units.find_map(|(unit, seconds)| Some((text.strip_suffix(unit)?, seconds))) {
            Some((count, seconds)) => {
                super::parse_count(count)?.checked_mul(seconds).map(Self::Seconds)
            }
            // It could be minutes or millions.
            None if text.ends_with('m') => None,
            None => u64::from_value(value).map(Self::Steps),
        }
    }

    fn to_value(&self) -> Value {
        match self {
            Self::Steps(steps) => steps.to_value(),
            Self::Seconds(seconds) => format!("{seconds}s").into(),
        }
    }
}

/// A weighted mean of n-step returns, as pairs of n and its weight.
#[derive(Clone, Debug, PartialEq)]
pub struct Compound(pub Vec<(usize, f64)>);

impl Setting for Compound {
    fn expected() -> String {
        "a table of weights by steps, as in {2 = 0.5, 4 = 0.5}".into()
    }

    fn from_value(value: &Value) -> Option<Self> {
        let pair =
            |(steps, weight): (&String, _)| Some((steps.parse().ok()?, f64::from_value(weight)?));
        value.as_table()?.iter().map(pair).collect::<Option<_>>().map(Self)
    }

    fn to_value(&self) -> Value {
        let pairs = self.0.iter().map(|(steps, weight)| (steps.to_string(), weight.to_value()));
        Value::Table(pairs.collect::<Table>())
    }
}

/// The features of a linear approximator.
#[derive(Clone, Debug, PartialEq)]
pub enum FeatureChoice {
    /// The observation's own numbers, or one feature for each discrete state.
    Raw,
    /// Each number from -1 to 1 across its bounds, and a constant.
    Scaled,
    /// Cosines of the observation.
    Fourier,
    /// One row of features for each discrete state.
    Rows(Vec<Vec<f64>>),
    /// The user's own [`Features`](crate::Features).
    Function,
}

impl Setting for FeatureChoice {
    fn expected() -> String {
        "raw, scaled, fourier, a list with a row of features for each state, or a function".into()
    }

    fn from_value(value: &Value) -> Option<Self> {
        let words = [
            ("raw", Self::Raw),
            ("scaled", Self::Scaled),
            ("fourier", Self::Fourier),
            ("function", Self::Function),
        ];
        let word = words.into_iter().find(|(word, _)| is_word(value, word));
        word.map(|(_, choice)| choice).or_else(|| Vec::from_value(value).map(Self::Rows))
    }

    fn to_value(&self) -> Value {
        match self {
            Self::Raw => "raw".into(),
            Self::Scaled => "scaled".into(),
            Self::Fourier => "fourier".into(),
            Self::Rows(rows) => rows.to_value(),
            Self::Function => "function".into(),
        }
    }
}

/// A policy whose values are to be estimated.
#[derive(Clone, Debug, PartialEq)]
pub enum PolicyChoice {
    /// Every allowed action alike.
    Uniform,
    /// One row of action probabilities for each discrete state.
    Rows(Vec<Vec<f64>>),
    /// The greedy policy of a run folder or a policy file.
    Saved(String),
    /// The user's own [`PolicyFunction`](crate::PolicyFunction).
    Function,
}

impl Setting for PolicyChoice {
    fn expected() -> String {
        "uniform, a list with a row of probabilities for each state, the path of a run, or a function".into()
    }

    fn from_value(value: &Value) -> Option<Self> {
        match value {
            _ if is_word(value, "uniform") => Some(Self::Uniform),
            _ if is_word(value, "function") => Some(Self::Function),
            Value::String(path) => Some(Self::Saved(path.clone())),
            _ => Vec::from_value(value).map(Self::Rows),
        }
    }

    fn to_value(&self) -> Value {
        match self {
            Self::Uniform => "uniform".into(),
            Self::Rows(rows) => rows.to_value(),
            Self::Saved(path) => path.to_value(),
            Self::Function => "function".into(),
        }
    }
}
