//! Turns what format 1 stored into the [`State`] of format 2.
//!
//! Format 1 was the serde form of that release's structs. They are frozen here, each field beside
//! its new name. A field that is left out follows from the run's settings.

mod v1_network;
mod v1_run;
mod v1_values;

use std::{
    borrow::Cow,
    collections::VecDeque,
    io::{self, Read},
    marker::PhantomData,
};

use serde::Deserialize;
use serde_bytes::ByteBuf;
use serde_json::Value;

use crate::{
    Result,
    base::{
        error::invalid,
        state::{Array, Element, Scalar, State, join},
    },
};

/// From the pieces of a checkpoint's document.
pub(crate) fn upgrade_run(pieces: Vec<Vec<u8>>) -> Result<State<'static>> {
    let pieces = Pieces(pieces.into_iter().map(VecDeque::from).collect());
    upgraded(rmp_serde::from_read::<_, v1_run::Checkpoint>(pieces))
}

/// From the description in a policy file. Its tensors have kept their names and shapes.
pub(crate) fn upgrade_policy(description: Value) -> Result<State<'static>> {
    upgraded(serde_json::from_value::<v1_values::PolicyFile>(description))
}

fn upgraded(old: Result<impl Upgrade, impl std::fmt::Display>) -> Result<State<'static>> {
    let mut state = State::default();
    old.map_err(|error| invalid!("{error}"))?.upgrade("", &mut state).map(|()| state)
}

/// Frees each piece once it is read, so that a large replay is in memory only once.
struct Pieces(VecDeque<VecDeque<u8>>);

impl Read for Pieces {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.0.front().is_some_and(VecDeque::is_empty) {
            self.0.pop_front();
        }
        self.0.front_mut().map_or(Ok(0), |piece| piece.read(buffer))
    }
}

/// Something of format 1 that can put itself under a name of format 2.
trait Upgrade {
    fn upgrade(self, name: &str, state: &mut State) -> Result<()>;
}

/// Upgrades each value to its key under `$name`.
macro_rules! put {
    ($name:expr, $state:expr; $($value:expr => $key:expr),* $(,)?) => {{
        $($crate::migration::Upgrade::upgrade($value, &$crate::base::state::join($name, $key), $state)?;)*
    }};
}

/// Defines structs whose fields are only renamed. Those after `+` are new in format 2.
macro_rules! frozen {
    ($($type:ident $(<$parameter:ident: $bound:ident>)? { $($field:ident: $of:ty => $key:literal),* $(,)? } $(+ { $($new:expr => $new_key:literal),* })?)*) => {$(
        #[derive(serde::Deserialize)]
        pub(super) struct $type $(<$parameter>)? { $($field: $of),* }

        impl $(<$parameter: $bound>)? Upgrade for $type $(<$parameter>)? {
            fn upgrade(self, name: &str, state: &mut State) -> Result<()> {
                put!(name, state; $(self.$field => $key),* $($(, $new => $new_key)*)?);
                Ok(())
            }
        }
    )*};
}
use {frozen, put};

macro_rules! scalars {
    ($($type:ty: $variant:ident),*) => {$(
        impl Upgrade for $type {
            fn upgrade(self, name: &str, state: &mut State) -> Result<()> {
                state.scalars.insert(name.into(), Scalar::$variant(self as _));
                Ok(())
            }
        }
    )*};
}

scalars!(u64: Whole, bool: Whole, f64: Real);

/// A spec whose form has not changed.
impl Upgrade for Value {
    fn upgrade(self, name: &str, state: &mut State) -> Result<()> {
        state.specs.insert(name.into(), self);
        Ok(())
    }
}

impl<T: Upgrade> Upgrade for Option<T> {
    fn upgrade(self, name: &str, state: &mut State) -> Result<()> {
        self.map_or(Ok(()), |value| value.upgrade(name, state))
    }
}

impl<T: Upgrade> Upgrade for Vec<T> {
    fn upgrade(self, name: &str, state: &mut State) -> Result<()> {
        state.put_count(name, self.len());
        self.into_iter()
            .enumerate()
            .try_for_each(|(index, part)| part.upgrade(&join(name, index), state))
    }
}

/// An array that was stored number by number.
#[derive(Deserialize)]
struct Numbers<T>(Vec<T>);

/// An array that was stored as pages of raw bytes.
#[derive(Deserialize)]
#[serde(transparent)]
struct Pages<T>(Vec<ByteBuf>, #[serde(skip)] PhantomData<T>);

/// An array as rows of this shape.
struct Rows<T>(Pages<T>, Vec<usize>);

impl<T: Element> Pages<T> {
    fn of(values: impl IntoIterator<Item = T>) -> Self {
        Self(vec![ByteBuf::from(bytemuck::cast_slice(&Vec::from_iter(values)))], PhantomData)
    }

    fn rows(self, width: usize) -> Rows<T> {
        Rows(self, vec![width])
    }
}

impl From<ByteBuf> for Pages<u8> {
    fn from(bytes: ByteBuf) -> Self {
        Self(vec![bytes], PhantomData)
    }
}

impl Pages<f32> {
    fn floats(&self) -> Vec<f32> {
        self.0
            .iter()
            .flat_map(|page| page.as_chunks().0)
            .map(|&bytes| f32::from_le_bytes(bytes))
            .collect()
    }
}

impl<T: Element> Upgrade for Rows<T> {
    fn upgrade(self, name: &str, state: &mut State) -> Result<()> {
        let Self(Pages(pages, _), row) = self;
        let count = pages.iter().map(|page| page.len()).sum::<usize>() / size_of::<T>();
        if count > 0 {
            let shape = [vec![count / row.iter().product::<usize>().max(1)], row].concat();
            let pages = pages.into_iter().map(|page| Cow::Owned(page.into_vec())).collect();
            state.arrays.insert(name.into(), Array { dtype: T::DTYPE, shape, pages });
        }
        Ok(())
    }
}

impl<T: Element> Upgrade for Pages<T> {
    fn upgrade(self, name: &str, state: &mut State) -> Result<()> {
        Rows(self, Vec::new()).upgrade(name, state)
    }
}

impl<T: Element> Upgrade for Numbers<T> {
    fn upgrade(self, name: &str, state: &mut State) -> Result<()> {
        Pages::of(self.0).upgrade(name, state)
    }
}

impl Upgrade for ByteBuf {
    fn upgrade(self, name: &str, state: &mut State) -> Result<()> {
        Pages::from(self).upgrade(name, state)
    }
}

#[derive(Deserialize)]
struct Rng {
    state: u128,
}

impl Upgrade for Rng {
    fn upgrade(self, name: &str, state: &mut State) -> Result<()> {
        Pages::of(self.state.to_le_bytes()).upgrade(name, state)
    }
}
