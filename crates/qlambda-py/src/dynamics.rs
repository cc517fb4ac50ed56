//! Python's functions as a model's dynamics.

use std::{
    fmt::Write,
    hash::{Hash, Hasher},
};

use pyo3::{
    intern,
    prelude::*,
    types::{PyBool, PyFloat, PyInt, PyList, PyString, PyTuple},
};
use qlambda::{Branch, Dynamics, StateNumbers, UserError};

use crate::errors::{BadOutput, call, from_python};

/// More actions in a state, or outcomes of an action, are taken for a loop with no end.
const MAX_ITEMS: usize = 1 << 22;

/// A value that Python hashes and compares.
#[derive(Clone)]
pub struct Key<'py> {
    hash: isize,
    pub value: Bound<'py, PyAny>,
}

impl<'py> Key<'py> {
    #[inline(always)]
    pub fn new(value: Bound<'py, PyAny>, what: &str) -> PyResult<Self> {
        match value.hash() {
            Ok(hash) => Ok(Self { hash, value }),
            Err(_) => Err(bad(&format!("{what} must be hashable, such as a tuple"), &value)),
        }
    }
}

impl Hash for Key<'_> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_isize(self.hash);
    }
}

impl PartialEq for Key<'_> {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        self.hash == other.hash
            && (self.value.is(&other.value) || self.value.eq(&other.value).unwrap_or(false))
    }
}

impl Eq for Key<'_> {}

pub struct Functions<'py> {
    pub outcomes: Bound<'py, PyAny>,
    pub actions: Actions<'py>,
}

pub enum Actions<'py> {
    /// A function of the state.
    Found(Bound<'py, PyAny>),
    /// Those of every state.
    Listed(Vec<Key<'py>>),
}

impl<'py> Dynamics for Functions<'py> {
    type State = Key<'py>;
    type Action = Key<'py>;

    fn actions(&mut self, state: &Key<'py>, actions: &mut Vec<Key<'py>>) -> Result<(), UserError> {
        match &self.actions {
            Actions::Found(function) => call(|_| {
                let listed = function.call1((&state.value,))?;
                if listed.is_instance_of::<PyString>() {
                    return Err(bad("the function must give a list of actions", &listed));
                }
                collect(&listed, "actions", actions, |action| Key::new(action, "an action"))
            }),
            Actions::Listed(all) => {
                actions.extend_from_slice(all);
                Ok(())
            }
        }
    }

    fn outcomes(
        &mut self,
        state: &Key<'py>,
        action: &Key<'py>,
        outcomes: &mut Vec<Branch<Key<'py>>>,
    ) -> Result<(), UserError> {
        let listed = self.outcomes.call1((&state.value, &action.value));
        let read = listed.and_then(|listed| collect(&listed, "outcomes", outcomes, branch));
        read.map_err(|raised| from_python(self.outcomes.py(), raised))
    }

    fn state_name(&self, state: &Key) -> String {
        plain_tuple(&state.value).unwrap_or_else(|| state.value.to_string())
    }

    fn action_name(&self, action: &Key) -> String {
        action.value.to_string()
    }

    fn state_number(&self, state: &Key) -> Option<i32> {
        state.value.extract().ok().filter(|_| !state.value.is_instance_of::<PyBool>())
    }

    fn state_numbers(&self, states: &[Key<'py>]) -> Option<StateNumbers> {
        let first = &states.first()?.value;
        let width = first.cast::<PyTuple>().ok().map(|tuple| tuple.len());
        let fields =
            first.getattr(intern!(first.py(), "_fields")).and_then(|fields| fields.extract());
        let mut numbers = Vec::new();
        for Key { value: state, .. } in states {
            match width {
                Some(width) => {
                    let tuple =
                        state.cast::<PyTuple>().ok().filter(|tuple| tuple.len() == width)?;
                    for part in tuple.iter_borrowed() {
                        numbers.push(number(&part)?);
                    }
                }
                None => numbers.push(number(state)?),
            }
        }
        let (width, fields): (usize, Vec<String>) =
            (width.unwrap_or(1), fields.unwrap_or_default());
        Some(StateNumbers {
            width,
            fields: if fields.len() == width { fields } else { Vec::new() },
            numbers,
        })
    }
}

/// The text of a tuple of words and whole numbers, which Python takes several times as long for.
fn plain_tuple(value: &Bound<PyAny>) -> Option<String> {
    let (tuple, mut text) = (
        value.cast_exact::<PyTuple>().ok().filter(|tuple| tuple.len() > 1)?,
        String::with_capacity(24),
    );
    for part in tuple.iter_borrowed() {
        text += if text.is_empty() { "(" } else { ", " };
        if let Ok(word) = part.cast_exact::<PyString>() {
            let word = word
                .to_str()
                .ok()
                .filter(|word| word.bytes().all(|byte| byte.is_ascii_alphanumeric()))?;
            text.extend(["'", word, "'"]);
        } else {
            write!(text, "{}", part.cast_exact::<PyInt>().ok()?.extract::<i64>().ok()?).ok()?;
        }
    }
    Some(text + ")")
}

/// Python would make a float of each whole number first.
#[inline(always)]
fn number(value: &Bound<PyAny>) -> Option<f64> {
    if let Ok(float) = value.cast_exact::<PyFloat>() {
        return Some(float.value());
    }
    let whole = value.is_exact_instance_of::<PyInt>().then(|| value.extract::<i64>().ok());
    whole.flatten().map(|whole| whole as f64).or_else(|| value.extract().ok())
}

#[inline(always)]
fn collect<'py, T>(
    listed: &Bound<'py, PyAny>,
    what: &str,
    items: &mut Vec<T>,
    read: impl Fn(Bound<'py, PyAny>) -> PyResult<T>,
) -> PyResult<()> {
    if let Ok(list) = listed.cast_exact::<PyList>() {
        return list.iter().try_for_each(|item| read(item).map(|item| items.push(item)));
    }
    let each = listed
        .try_iter()
        .map_err(|_| bad(&format!("the function must give a list of {what}"), listed))?;
    for item in each {
        if items.len() == MAX_ITEMS {
            return Err(BadOutput::new_err(format!("there are over {MAX_ITEMS} {what}")));
        }
        items.push(read(item?)?);
    }
    Ok(())
}

#[inline(always)]
fn branch(outcome: Bound<PyAny>) -> PyResult<Branch<Key>> {
    let malformed = || {
        bad(
            "give a list of outcomes or yield them, each as (probability, next_state, reward), with at most one more",
            &outcome,
        )
    };
    let copy;
    let parts = match outcome.cast_exact::<PyTuple>().or_else(|_| outcome.cast()) {
        Ok(tuple) => tuple,
        Err(_) => {
            copy = outcome.cast::<PyList>().map_err(|_| malformed())?.to_tuple();
            &copy
        }
    };
    let length = parts.len();
    if !(3..=4).contains(&length) {
        return Err(malformed());
    }
    let number = |index, what: &str| {
        let part = parts.get_borrowed_item(index)?;
        // Gymnasium's fourth part says whether the episode ends.
        if index == 3 && part.is_instance_of::<PyBool>() {
            return Err(bad(
                "an episode ends with the next state None, so the fourth part must be a number",
                &part,
            ));
        }
        number(&part)
            .ok_or_else(|| bad(&format!("the {what} of an outcome must be a number"), &part))
    };
    let next = parts.get_item(1)?;
    Ok(Branch {
        probability: number(0, "first part")?,
        next_state: (!next.is_none()).then(|| Key::new(next, "the next state")).transpose()?,
        reward: number(2, "third part")?,
        time: (length == 4).then(|| number(3, "fourth part")).transpose()?,
    })
}

#[cold]
fn bad(rule: &str, value: &Bound<PyAny>) -> PyErr {
    BadOutput::new_err(format!("{rule}, not {:.100}", format!("{value:?}")))
}
