//! What users choose: an agent's name, and flat settings.

mod assign;
mod auto_layers;
mod choices;
mod composites;
mod image_presets;
mod keys;
mod presets;
mod schema;
mod value;

pub use choices::*;
pub use composites::*;
pub use keys::Settings;
pub use presets::Preset;
pub use schema::{Group, Key};
pub(crate) use value::Setting;
pub use value::{Table, Value, is_none, none, parse_count, parse_value};
