//! What a setting is, and how a list of them becomes the `Settings` type.

use super::value::Value;
use crate::base::error::{Result, ensure};

/// The description of one setting.
#[derive(Clone, Copy, Debug)]
pub struct Key {
    /// Its name everywhere: on the command line, in files, in Python and in Rust.
    pub name: &'static str,
    /// What it needs to have an effect; empty if it always has one.
    pub needs: &'static str,
    pub(super) doc: &'static str,
    pub(super) range: Range,
    pub(super) expected: fn() -> String,
}

/// Settings on one topic.
#[derive(Clone, Copy, Debug)]
pub struct Group {
    /// The topic.
    pub title: &'static str,
    /// Its settings.
    pub keys: &'static [Key],
}

/// The numbers that a setting, or each entry of it, may be.
#[derive(Clone, Copy, Debug)]
pub(super) enum Range {
    Any,
    Finite,
    Positive,
    PositiveOrInfinite,
    Within(f64, f64),
}

impl Key {
    /// What the setting does.
    pub fn description(&self) -> &'static str {
        self.doc.trim()
    }

    /// The values that it takes.
    pub fn values(&self) -> String {
        match self.range.describe() {
            Some(range) => format!("{} ({range})", (self.expected)()),
            None => (self.expected)(),
        }
    }

    pub(super) fn check(&self, value: &Value) -> Result<()> {
        let number = match value {
            Value::Array(entries) => return entries.iter().try_for_each(|entry| self.check(entry)),
            Value::Table(entries) => {
                return entries.values().try_for_each(|entry| self.check(entry));
            }
            Value::Integer(number) => *number as f64,
            Value::Float(number) => *number,
            _ => return Ok(()),
        };
        let range = self.range.describe().unwrap_or_default();
        ensure!(self.range.contains(number), "`{}` must be {range}, not {number}", self.name);
        Ok(())
    }
}

impl Range {
    fn contains(self, number: f64) -> bool {
        match self {
            Self::Any => true,
            Self::Finite => number.is_finite(),
            Self::Positive => number > 0.0 && number.is_finite(),
            Self::PositiveOrInfinite => number > 0.0,
            Self::Within(low, high) => (low..=high).contains(&number),
        }
    }

    fn describe(self) -> Option<String> {
        match self {
            Self::Any => None,
            Self::Finite => Some("finite".into()),
            Self::Positive => Some("above 0".into()),
            Self::PositiveOrInfinite => Some("above 0, or inf".into()),
            Self::Within(low, high) => Some(format!("from {low} to {high}")),
        }
    }
}

/// The type that reads and writes a setting: its own, unless another is named.
macro_rules! written_as {
    ($type:ty) => {
        $type
    };
    ($type:ty, $written:ty) => {
        $written
    };
}

/// Defines `Settings` and the table that describes it from one list, so that they cannot differ.
macro_rules! settings {
    ($($title:literal {
        $($(#[doc = $doc:literal])* $name:ident: $type:ty $(as $written:ty)?, $range:expr $(, needs $needs:expr)?;)*
    })*) => {
        /// Every setting of an agent. `None` leaves the choice to the preset and the defaults.
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct Settings {
            $($($(#[doc = $doc])* pub $name: Option<$type>,)*)*
        }

        impl Settings {
            /// The description of every setting.
            pub const GROUPS: &[Group] = &[$(Group {
                title: $title,
                keys: &[$(Key {
                    name: stringify!($name),
                    needs: [$($needs,)? ""][0],
                    doc: concat!($($doc),*),
                    range: $range,
                    expected: <written_as!($type $(, $written)?) as Setting>::expected,
                },)*],
            },)*];

            /// Sets or clears a field by name, and says whether there is one.
            pub(super) fn assign(&mut self, key: &str, value: Option<&Value>) -> crate::Result<bool> {
                match key {
                    $($(stringify!($name) => {
                        let read = |value| <written_as!($type $(, $written)?)>::read(key, value).map(<$type>::from);
                        self.$name = value.map(read).transpose()?;
                    })*)*
                    _ => return Ok(false),
                }
                Ok(true)
            }

            /// The settings that have a value.
            pub fn to_table(&self) -> Table {
                let mut table = Table::new();
                $($(if let Some(value) = &self.$name {
                    let written = <written_as!($type $(, $written)?)>::from(<$type>::clone(value));
                    table.insert(stringify!($name).into(), written.to_value());
                })*)*
                table
            }

            /// These settings, with those of `fallback` where they have no value.
            pub fn or(self, fallback: Self) -> Self {
                Self { $($($name: self.$name.or(fallback.$name),)*)* }
            }
        }
    };
}
pub(super) use {settings, written_as};
