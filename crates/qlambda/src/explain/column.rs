//! States and actions in the user's own names and units.

use chrono::DateTime;

use crate::{
    Labels, Schema, Space, Spaces,
    task::data::{Feature, Reading},
};

const WEEKDAYS: [&str; 7] =
    ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

/// One feature, or one entry of the actions, in each of some states.
pub(crate) struct Column {
    pub name: String,
    /// NaN where it is missing.
    pub values: Vec<f64>,
    pub unit: Unit,
}

#[derive(PartialEq)]
pub(crate) enum Unit {
    Number,
    /// Days since 1970.
    Date,
    /// A value is an index among these, of which the last stands for a missing one.
    Names(Vec<String>),
}

impl Column {
    pub fn numbers(name: impl Into<String>, values: impl Iterator<Item = f64>) -> Self {
        Self { name: name.into(), values: values.collect(), unit: Unit::Number }
    }

    /// An index past the labels is a missing one.
    pub fn labelled(name: &str, labels: &Labels, indices: impl Iterator<Item = usize>) -> Self {
        let Labels::Names(names) = labels else {
            let number =
                |index| (index < labels.count()).then(|| labels.text(index).parse().ok()).flatten();
            return Self::numbers(name, indices.map(|index| number(index).unwrap_or(f64::NAN)));
        };
        let names = Vec::from_iter(names.iter().cloned().chain(["missing".into()]));
        let values = indices.map(|index| index.min(labels.count()) as f64).collect();
        Self { name: name.into(), values, unit: Unit::Names(names) }
    }

    pub fn show(&self, value: f64) -> String {
        match &self.unit {
            _ if value.is_nan() => "missing".into(),
            Unit::Names(names) => names[value as usize].clone(),
            Unit::Date => date(value).map_or_else(String::new, |date| date.to_string()),
            Unit::Number if value.fract() == 0.0 => (value + 0.0).to_string(),
            Unit::Number => (value as f32).to_string(),
        }
    }

    /// The amount that each value stands for. Names have one if they differ only in a whole number, as `order 5` does.
    pub fn amounts(&self) -> Option<Vec<f64>> {
        let Unit::Names(names) = &self.unit else {
            return (self.unit == Unit::Number).then(|| self.values.clone());
        };
        let is_text = |letter: char| !letter.is_ascii_digit();
        let text = |name: &String| name.replace(|letter| !is_text(letter), "");
        let names = &names[..names.len() - 1];
        let amount = |name: &String| {
            name.trim_matches(is_text).parse().ok().filter(|_| text(name) == text(&names[0]))
        };
        let amounts: Vec<f64> = names.iter().map(amount).collect::<Option<_>>()?;
        self.values.iter().map(|&index| amounts.get(index as usize).copied()).collect()
    }

    pub fn is_missing(&self, state: usize) -> bool {
        let value = self.values[state];
        value.is_nan()
            || matches!(&self.unit, Unit::Names(names) if value as usize == names.len() - 1)
    }

    pub fn is_whole(&self) -> bool {
        self.values.iter().all(|value| value.is_nan() || value.fract() == 0.0)
    }

    /// The features of observations that follow each other in one slice.
    pub fn of_observations(
        spaces: &Spaces,
        schema: Option<&Schema>,
        observations: &[f32],
    ) -> Vec<Self> {
        let ((frame, frames), rows) =
            (spaces.observations.frames(), observations.chunks(spaces.observations.width()));
        let mut columns = Vec::new();
        for age in 0..frames {
            let (known, mut start) = (columns.len(), (frames - 1 - age) * frame.width());
            if let Some(schema) = schema.filter(|schema| schema.width() == frame.width()) {
                for feature in &schema.features {
                    let slots = rows.clone().map(|row| &row[start..]);
                    columns.extend(Self::of_feature(feature, schema.one_hot, slots));
                    start += schema.width_of(feature);
                }
            } else {
                let number = |(at, name): (usize, String)| {
                    Self::numbers(name, rows.clone().map(|row| row[start + at].into()))
                };
                columns.extend(number_names(frame).into_iter().enumerate().map(number));
            }
            columns[known..]
                .iter_mut()
                .filter(|_| age > 0)
                .for_each(|column| column.name += &format!(" ({age} back)"));
        }
        columns
    }

    fn of_feature<'a>(
        feature: &Feature,
        one_hot: bool,
        slots: impl Iterator<Item = &'a [f32]> + Clone,
    ) -> Vec<Self> {
        let known = slots.clone().map(|slot| match feature.reading(one_hot, slot) {
            Reading::Known(number) => number,
            _ => f64::NAN,
        });
        let name = &feature.name;
        let dates = match (&feature.categories, &feature.dates) {
            (Some(labels), _) => {
                return vec![Self::labelled(
                    name,
                    labels,
                    known.map(|index| index.min(labels.count() as f64) as usize),
                )];
            }
            (_, None) => return vec![Self::numbers(name, known)],
            (_, Some(dates)) => dates,
        };
        let cycle = |days: f64| {
            let found = slots
                .clone()
                .zip(known.clone())
                .map(|(slot, day)| Some(dates.within_cycle(slot, days)? + 0.0 * day));
            found.collect::<Option<Vec<f64>>>().map(Vec::into_iter)
        };
        let weekdays = Labels::Names(WEEKDAYS.map(String::from).into());
        // The first of January 1970 was a Thursday.
        let weekday = |day: f64| (day.round() + 3.0).rem_euclid(7.0).min(7.0) as usize;
        let month = |day: f64| {
            date(day.round()).map_or(f64::NAN, |date| chrono::Datelike::month(&date).into())
        };
        let hour = |day: f64| (24.0 * day.fract() + 1e-4).floor() % 24.0;
        let parts = [
            Some(Self { unit: Unit::Date, ..Self::numbers(name, known.clone().map(f64::floor)) }),
            cycle(7.0).map(|days| {
                Self::labelled(&format!("weekday of {name}"), &weekdays, days.map(weekday))
            }),
            cycle(365.25).map(|days| Self::numbers(format!("month of {name}"), days.map(month))),
            cycle(1.0).map(|days| Self::numbers(format!("hour of {name}"), days.map(hour))),
        ];
        parts.into_iter().flatten().collect()
    }

    /// One for each entry of actions, which are `[state, entry]` of indices.
    pub fn of_actions(spaces: &Spaces, schema: Option<&Schema>, indices: &[usize]) -> Vec<Self> {
        if let Some(schema) = schema {
            return vec![Self::labelled("action", &schema.actions, indices.iter().copied())];
        }
        let (names, mut values, mut entries) = (spaces.action_columns(), Vec::new(), Vec::new());
        for action in indices.chunks(spaces.entries()) {
            entries.clear();
            spaces.decode(action, &mut entries);
            values.extend(&entries);
        }
        let entry = |(at, name): (usize, &String)| {
            let name = if names.len() == 1 { "action" } else { name };
            Self::numbers(name, values.iter().skip(at).step_by(names.len()).copied())
        };
        names.iter().enumerate().map(entry).collect()
    }
}

fn date(days: f64) -> Option<chrono::NaiveDate> {
    DateTime::from_timestamp(days as i64 * 86_400, 0)
        .filter(|_| days.is_finite())
        .map(|time| time.date_naive())
}

/// `stock` for a part that is one number, and `position_0` for the first of several.
fn number_names(frame: &Space) -> Vec<String> {
    if let Space::Discrete(_) = frame {
        return vec!["state".into()];
    }
    let mut names = Vec::new();
    for (field, key) in frame.fields().into_iter().zip(frame.field_names()) {
        let name = |at: usize| match field.space.width() {
            _ if !key.contains(char::is_alphabetic) || key == "obs" => {
                format!("obs_{}", field.start + at)
            }
            1 => key.clone(),
            _ => format!("{key}_{at}"),
        };
        names.extend((0..field.space.width()).map(name));
    }
    names
}
