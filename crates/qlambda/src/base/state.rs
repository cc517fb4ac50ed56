//! What parts save: specs, scalars and arrays under dotted names such as `learner.q.members.0.target.0.weight`.
//!
//! The names and shapes are the file format. They follow neither the structs nor the kernels, so
//! either can change without touching users' files.

use std::{
    borrow::Cow,
    collections::{BTreeMap, VecDeque},
};

use bytemuck::{CheckedBitPattern, NoUninit, Pod, Zeroable, checked};
use rand::SeedableRng;
pub(crate) use safetensors::Dtype;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use xxhash_rust::xxh3::Xxh3;

use crate::base::{
    error::{Error, Result, ensure, invalid},
    random::Rng,
};

const _: () = assert!(cfg!(target_endian = "little"), "stored numbers are little-endian");

/// In an expected shape, an axis of any length.
pub(crate) const ANY: usize = usize::MAX;
/// No list of parts is longer than the streams of a run.
pub(crate) const MAX_PARTS: usize = 1 << 17;

/// Saving borrows large arrays, and loading takes each entry out.
#[derive(Default)]
pub(crate) struct State<'a> {
    pub specs: BTreeMap<String, serde_json::Value>,
    pub scalars: BTreeMap<String, Scalar>,
    pub arrays: BTreeMap<String, Array<'a>>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Scalar {
    Whole(u64),
    Real(f64),
}

pub(crate) struct Array<'a> {
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    /// Its bytes in pieces of whole elements, so that loading can free each as it goes.
    pub pages: Vec<Cow<'a, [u8]>>,
}

/// What an [`Array`] can hold.
pub(crate) trait Element: NoUninit + CheckedBitPattern<Bits: Pod> {
    const DTYPE: Dtype;
}

/// A value that saves itself under a name, and loads into one that was made from the same specs.
pub(crate) trait Stateful {
    fn save<'a>(&'a self, _name: &str, _state: &mut State<'a>) {}

    fn load(&mut self, _name: &str, _state: &mut State) -> Result<()> {
        Ok(())
    }
}

/// A [`Stateful`] that can stand in an `Option` or a `Vec`.
pub(crate) trait Part: Stateful + Sized {
    /// Makes one to load into, if the saved state decides how many there are. Otherwise the specs do.
    const BLANK: Option<fn() -> Self> = None;
}

pub(crate) fn join(name: &str, key: impl std::fmt::Display) -> String {
    format!("{name}.{key}").trim_matches('.').into()
}

pub(crate) fn misfit(name: &str) -> Error {
    invalid!("`{name}` does not fit the rest")
}

fn missing(name: &str) -> Error {
    invalid!("`{name}` is missing")
}

impl<'a> State<'a> {
    pub fn put_spec(&mut self, name: &str, spec: &impl Serialize) {
        self.specs.insert(name.into(), serde_json::to_value(spec).expect("specs are plain data"));
    }

    pub fn take_spec<T: DeserializeOwned>(&mut self, name: &str) -> Result<T> {
        let spec = self.specs.remove(name).ok_or_else(|| missing(name))?;
        serde_json::from_value(spec).map_err(|error| invalid!("`{name}`: {error}"))
    }

    /// An array with no elements is left out.
    pub fn put<T: Element>(
        &mut self,
        name: &str,
        shape: &[usize],
        values: impl Into<Cow<'a, [T]>>,
    ) {
        let bytes: Cow<[u8]> = match values.into() {
            Cow::Borrowed(values) => bytemuck::cast_slice(values).into(),
            Cow::Owned(values) => bytemuck::cast_slice(&values).to_vec().into(),
        };
        if !bytes.is_empty() {
            let array = Array { dtype: T::DTYPE, shape: shape.to_vec(), pages: vec![bytes] };
            self.arrays.insert(name.into(), array);
        }
    }

    /// Takes out an array of the `expected` shape.
    pub fn take<T: Element>(&mut self, name: &str, expected: &[usize]) -> Result<Vec<T>> {
        let Some(Array { dtype, shape, pages }) = self.arrays.remove(name) else {
            let may_be_empty = expected.contains(&0) || expected.contains(&ANY);
            return if may_be_empty { Ok(Vec::new()) } else { Err(missing(name)) };
        };
        let count = shape.iter().fold(1, |count: usize, &axis| count.saturating_mul(axis));
        let fits = |(&found, &expected): (&usize, &usize)| expected == ANY || found == expected;
        ensure!(
            dtype == T::DTYPE
                && shape.len() == expected.len()
                && shape.iter().zip(expected).all(fits),
            "`{name}` is {dtype:?} {shape:?}, but should be {:?} {}",
            T::DTYPE,
            format!("{expected:?}").replace(&ANY.to_string(), "any")
        );
        let bytes: usize = pages.iter().map(|page| page.len()).sum();
        ensure!(
            bytes == count.saturating_mul(size_of::<T>())
                && pages.iter().all(|page| page.len() % size_of::<T>() == 0),
            "`{name}` does not fill its shape"
        );
        let (mut values, mut aligned) = (Vec::with_capacity(count), Vec::new());
        for page in pages {
            aligned.resize(page.len() / size_of::<T>(), T::Bits::zeroed());
            bytemuck::cast_slice_mut(&mut aligned).copy_from_slice(&page);
            values.extend_from_slice(checked::try_cast_slice(&aligned).map_err(|_| misfit(name))?);
        }
        Ok(values)
    }

    /// Loads a value that needs no specs.
    pub fn read<T: Stateful + Default>(&mut self, name: &str) -> Result<T> {
        let mut value = T::default();
        value.load(name, self).map(|()| value)
    }

    /// Whether there is an entry of this name, or under it.
    pub fn has(&self, name: &str) -> bool {
        fn has<T>(entries: &BTreeMap<String, T>, name: &str) -> bool {
            let prefix = format!("{name}.");
            let next = entries.range(prefix.clone()..).next();
            entries.contains_key(name) || next.is_some_and(|(key, _)| key.starts_with(&prefix))
        }
        has(&self.specs, name) || has(&self.scalars, name) || has(&self.arrays, name)
    }

    /// Takes out the length of a list of parts.
    pub fn take_count(&mut self, name: &str) -> Result<usize> {
        let count: Option<usize> = self.read(&join(name, "count"))?;
        Some(count.unwrap_or(0)).filter(|&count| count <= MAX_PARTS).ok_or_else(|| misfit(name))
    }

    pub fn put_count(&mut self, name: &str, count: usize) {
        self.scalars
            .extend((count > 0).then(|| (join(name, "count"), Scalar::Whole(count as u64))));
    }

    pub fn put_list(&mut self, name: &str, parts: &'a [impl Stateful]) {
        self.put_count(name, parts.len());
        parts.iter().enumerate().for_each(|(index, part)| part.save(&join(name, index), self));
    }

    /// A hash of every name and value.
    pub fn digest(&self) -> u64 {
        let mut hasher = Xxh3::new();
        rmp_serde::encode::write(&mut hasher, &(&self.specs, &self.scalars))
            .expect("a hasher takes anything");
        for (name, Array { dtype, shape, pages }) in &self.arrays {
            hasher.update(format!("{name} {dtype:?} {shape:?}").as_bytes());
            pages.iter().for_each(|page| hasher.update(page));
        }
        hasher.digest()
    }

    /// Fails if loading has left an entry, which would otherwise be lost.
    pub fn finish(self) -> Result<()> {
        let left = self.specs.keys().chain(self.scalars.keys()).chain(self.arrays.keys()).next();
        left.map_or(Ok(()), |name| Err(invalid!("`{name}` belongs to no part")))
    }
}

/// Implements [`Stateful`] from each field's name in the format. The test after `if` must hold once
/// all are loaded, and may rebuild what follows from them.
macro_rules! stateful {
    ($type:ty $(= $blank:expr)?; $($key:literal: $($field:ident).+),* $(,)? $(; if $fits:expr)?) => {
        impl $crate::base::state::Stateful for $type {
            fn save<'a>(&'a self, name: &str, state: &mut $crate::base::state::State<'a>) {
                $($crate::base::state::Stateful::save(&self.$($field).+, &$crate::base::state::join(name, $key), state);)*
            }

            fn load(&mut self, name: &str, state: &mut $crate::base::state::State) -> $crate::Result<()> {
                $($crate::base::state::Stateful::load(&mut self.$($field).+, &$crate::base::state::join(name, $key), state)?;)*
                $(let fits: fn(&mut Self) -> bool = $fits;
                if !fits(self) {
                    return Err($crate::base::state::misfit(name));
                })?
                Ok(())
            }
        }

        impl $crate::base::state::Part for $type {
            $(const BLANK: Option<fn() -> Self> = Some($blank);)?
        }
    };
}

pub(crate) use stateful;

macro_rules! scalars {
    ($($type:ty: $variant:ident, $convert:expr;)*) => {$(
        impl Stateful for $type {
            fn save(&self, name: &str, state: &mut State) {
                state.scalars.insert(name.into(), Scalar::$variant(*self as _));
            }

            fn load(&mut self, name: &str, state: &mut State) -> Result<()> {
                *self = match state.scalars.remove(name).ok_or_else(|| missing(name))? {
                    Scalar::$variant(value) => $convert(value),
                    _ => None,
                }
                .ok_or_else(|| misfit(name))?;
                Ok(())
            }
        }

        impl Part for $type {
            const BLANK: Option<fn() -> Self> = Some(Self::default);
        }
    )*};
}

scalars! {
    u64: Whole, Some;
    usize: Whole, |value| usize::try_from(value).ok();
    u32: Whole, |value| u32::try_from(value).ok();
    bool: Whole, |value| (value < 2).then_some(value == 1);
    f64: Real, Some;
    f32: Real, |value| Some(value as f32);
}

macro_rules! elements {
    ($($type:ty: $dtype:ident),*) => {$(
        impl Element for $type {
            const DTYPE: Dtype = Dtype::$dtype;
        }

        /// One that is not empty keeps its length.
        impl Stateful for Vec<$type> {
            fn save<'a>(&'a self, name: &str, state: &mut State<'a>) {
                state.put(name, &[self.len()], &self[..]);
            }

            fn load(&mut self, name: &str, state: &mut State) -> Result<()> {
                *self = state.take(name, &[if self.is_empty() { ANY } else { self.len() }])?;
                Ok(())
            }
        }
    )*};
}

elements!(bool: BOOL, u8: U8, u16: U16, u32: U32, u64: U64, f32: F32, f64: F64);

impl Stateful for Vec<usize> {
    fn save(&self, name: &str, state: &mut State) {
        state.put(name, &[self.len()], Vec::from_iter(self.iter().map(|&index| index as u64)));
    }

    fn load(&mut self, name: &str, state: &mut State) -> Result<()> {
        let values = state.take::<u64>(name, &[if self.is_empty() { ANY } else { self.len() }])?;
        *self = values.into_iter().map(|index| index as usize).collect();
        Ok(())
    }
}

impl<T: Part> Stateful for Option<T> {
    fn save<'a>(&'a self, name: &str, state: &mut State<'a>) {
        self.iter().for_each(|part| part.save(name, state));
    }

    fn load(&mut self, name: &str, state: &mut State) -> Result<()> {
        if let Some(blank) = T::BLANK {
            *self = state.has(name).then(blank);
        }
        self.iter_mut().try_for_each(|part| part.load(name, state))
    }
}

impl<T: Part> Part for Option<T> {
    const BLANK: Option<fn() -> Self> = Some(Self::default);
}

impl Part for Vec<f32> {
    const BLANK: Option<fn() -> Self> = Some(Self::new);
}

impl Stateful for VecDeque<f64> {
    fn save(&self, name: &str, state: &mut State) {
        state.put(name, &[self.len()], Vec::from_iter(self.iter().copied()));
    }

    fn load(&mut self, name: &str, state: &mut State) -> Result<()> {
        self.extend(state.take::<f64>(name, &[ANY])?);
        Ok(())
    }
}

impl<T: Stateful + ?Sized> Stateful for Box<T> {
    fn save<'a>(&'a self, name: &str, state: &mut State<'a>) {
        T::save(self, name, state);
    }

    fn load(&mut self, name: &str, state: &mut State) -> Result<()> {
        T::load(self, name, state)
    }
}

impl<T: Stateful + ?Sized> Part for Box<T> {}

/// A part that files of earlier releases lack. It then stays as it was made.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Added<T>(pub T);

impl<T: Stateful> Stateful for Added<T> {
    fn save<'a>(&'a self, name: &str, state: &mut State<'a>) {
        self.0.save(name, state);
    }

    fn load(&mut self, name: &str, state: &mut State) -> Result<()> {
        if state.has(name) { self.0.load(name, state) } else { Ok(()) }
    }
}

/// Parts that are saved under their indices.
#[derive(Clone, Debug)]
pub(crate) struct List<T>(pub Vec<T>);

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> std::ops::Deref for List<T> {
    type Target = Vec<T>;

    fn deref(&self) -> &Vec<T> {
        &self.0
    }
}

impl<T> std::ops::DerefMut for List<T> {
    fn deref_mut(&mut self) -> &mut Vec<T> {
        &mut self.0
    }
}

impl<T: Default> List<T> {
    /// The part of a stream, which is made when it is first used.
    #[inline]
    pub fn of(&mut self, stream: usize) -> &mut T {
        if stream >= self.len() {
            self.resize_with(stream + 1, T::default);
        }
        &mut self.0[stream]
    }
}

impl<T: Part> Stateful for List<T> {
    fn save<'a>(&'a self, name: &str, state: &mut State<'a>) {
        state.put_list(name, self);
    }

    fn load(&mut self, name: &str, state: &mut State) -> Result<()> {
        let count = state.take_count(name)?;
        match T::BLANK {
            Some(blank) => self.resize_with(count, blank),
            None if count == self.len() => {}
            None => return Err(misfit(name)),
        }
        self.iter_mut()
            .enumerate()
            .try_for_each(|(index, part)| part.load(&join(name, index), state))
    }
}

/// PCG's state, as 16 bytes with the lowest first.
impl Stateful for Rng {
    fn save(&self, name: &str, state: &mut State) {
        state.put(name, &[16], self.state().to_le_bytes().to_vec());
    }

    fn load(&mut self, name: &str, state: &mut State) -> Result<()> {
        *self = Rng::from_seed(state.take(name, &[16])?.try_into().map_err(|_| misfit(name))?);
        Ok(())
    }
}
