//! An explanation as plain text.

use std::fmt;

use super::Explanation;

/// Features with less importance than this are not listed.
const LEAST_SHOWN: f64 = 0.005;

impl Explanation {
    /// A share as it shows it. One that is not whole is never 100%.
    pub fn percent(share: f64) -> String {
        format!("{:.1}%", if share < 1.0 { share.min(0.999) } else { share } * 100.0)
    }

    /// The sentence that leads it.
    pub fn headline(&self) -> String {
        format!(
            "These rules choose as the policy does in {} of {} states.",
            Self::percent(self.agreement),
            self.states
        )
    }

    /// The features that matter, each with its importance.
    pub fn chief_features(&self) -> impl Iterator<Item = (&str, f64)> {
        self.importance
            .iter()
            .map(|(name, &share)| (name.as_str(), share))
            .filter(|&(_, share)| share >= LEAST_SHOWN)
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        writeln!(formatter, "{}\n\n  states  agrees", self.headline())?;
        for rule in &self.rules {
            writeln!(
                formatter,
                "  {:>6}  {:>6}  {}",
                Self::percent(rule.share),
                Self::percent(rule.agreement),
                rule.text
            )?;
        }
        let features = Vec::from_iter(
            self.chief_features().map(|(name, share)| format!("{name} {}", Self::percent(share))),
        );
        if !features.is_empty() {
            writeln!(formatter, "\nWhat matters: {}.", features.join(", "))?;
        }
        match self.departures.as_deref() {
            None => Ok(()),
            Some([]) => {
                writeln!(formatter, "\nThe policy departs from the log in no large region.")
            }
            Some(departures) => {
                writeln!(formatter, "\nWhere the policy departs from the log:")?;
                departures.iter().try_for_each(|departure| {
                    writeln!(
                        formatter,
                        "  {:>6}  {}",
                        Self::percent(departure.share),
                        departure.text
                    )
                })
            }
        }
    }
}
