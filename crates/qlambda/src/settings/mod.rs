//! What users choose: an agent's name, flat settings, and the file that holds them.

mod assign;
mod choices;
mod composites;
mod config;
mod image_presets;
mod keys;
mod presets;
mod schema;
mod value;

pub use choices::*;
pub use composites::*;
pub use config::Config;
pub(crate) use config::MODEL_FROM_RUN;
pub use keys::Settings;
pub use presets::Preset;
pub use schema::{Group, Key};
pub(crate) use value::Setting;
pub use value::{Table, Value, is_none, none, parse_count, parse_value};
