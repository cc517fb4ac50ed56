//! Setting by name, with help for names that are not ours.

use super::{Key, Settings, Value, is_none};
use crate::base::error::{Result, invalid, suggestion};

/// Keys of Stable-Baselines3's DQN that have another name or no place here.
const FOREIGN_KEYS: [(&str, &str); 13] = [
    ("exploration_fraction", "use `exploration_steps`, which counts steps"),
    ("policy_kwargs", "use `net_arch` and `optimizer`"),
    ("optimizer_class", "use `optimizer`"),
    ("optimizer_kwargs", "use `optimizer_eps`"),
    ("total_timesteps", "use `steps`"),
    ("n_timesteps", "use `steps`"),
    ("tensorboard_log", "use `out`: every run folder holds TensorBoard events"),
    ("verbose", "use a `callback`, or the command's progress lines"),
    ("log_interval", "use `callback_every`"),
    ("stats_window_size", "`episodes.csv` holds every return"),
    ("replay_buffer_class", "use `source`"),
    ("replay_buffer_kwargs", "use `source` and `buffer_size`"),
    ("optimize_memory_usage", "use `buffer_size`"),
];

impl Settings {
    /// Those that say only how a run is carried out. It may go on with other values of them.
    pub const FREE_KEYS: [&str; 5] =
        ["checkpoint_every", "callback_every", "threads", "processes", "device"];

    /// A key in its usual spelling. Letter case does not count, and a hyphen is an underscore.
    pub fn spelled(key: &str) -> String {
        key.trim().to_lowercase().replace('-', "_")
    }

    /// The description of every setting.
    pub fn keys() -> impl Iterator<Item = &'static Key> {
        Self::GROUPS.iter().flat_map(|group| group.keys)
    }

    /// Sets one setting by name. [`none`](super::none) gives the choice back to the preset.
    pub fn set(&mut self, key: &str, value: &Value) -> Result<()> {
        let name = Self::spelled(key);
        let (no_clipping, no_choice) = (Value::Float(f64::INFINITY), Value::from("none"));
        let value = match name.as_str() {
            _ if !is_none(value) => Some(value),
            // For these, `None` reads as "off", not as "the default".
            "max_grad_norm" => Some(&no_clipping),
            "traces" | "correction" => Some(&no_choice),
            _ => None,
        };
        if self.assign(&name, value)? {
            return Ok(());
        }
        Err(match FOREIGN_KEYS.iter().find(|(foreign, _)| *foreign == name) {
            Some((_, advice)) => {
                invalid!("`{key}` is a setting of Stable-Baselines3, not of qlambda; {advice}")
            }
            None if ["lr", "alpha"].contains(&name.as_str()) => {
                invalid!("unknown setting `{key}`; did you mean `learning_rate`?")
            }
            None => invalid!(
                "unknown setting `{key}`{}",
                suggestion(&name, Self::keys().map(|key| key.name))
            ),
        })
    }

    /// Refuses numbers that are out of their setting's range.
    pub fn check_ranges(&self) -> Result<()> {
        let table = self.to_table();
        Self::keys()
            .try_for_each(|key| table.get(key.name).map_or(Ok(()), |value| key.check(value)))
    }
}
