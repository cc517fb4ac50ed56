//! Floats on the host or on a device: moving, copying and storing them.

use std::{borrow::Cow, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Floats, LANES, Line};
use crate::{
    bulk,
    device::{Change, Device, Handle, Remote},
};

impl Clone for Floats {
    fn clone(&self) -> Self {
        let mut copy = self.zeros_like();
        copy.clone_from(self);
        copy
    }

    /// Keeps its memory, which the derived one would not.
    fn clone_from(&mut self, source: &Self) {
        self.become_like(source);
        if !self.change(|| Change::Copy(source.handle())) {
            self.lines.copy_from_slice(&source.lines);
        }
    }
}

impl PartialEq for Floats {
    fn eq(&self, other: &Self) -> bool {
        self.fetch() == other.fetch()
    }
}

impl Serialize for Floats {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let lines = self.fetch();
        match self.remote().and_then(|remote| remote.device.failure()) {
            Some(failure) => Err(serde::ser::Error::custom(failure)),
            None => bulk::serialize(&lines, serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Floats {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self { lines: bulk::deserialize(deserializer)?, remote: None })
    }
}

impl Floats {
    /// As many zeros, in the same place.
    pub(crate) fn zeros_like(&self) -> Self {
        let Some((remote, lines)) = &self.remote else { return Self::zeros(self.lines.len()) };
        let own = remote.beside(remote.device.zeros(lines * LANES));
        Self { lines: Vec::new(), remote: Some((own, *lines)) }
    }

    /// Takes the size and the place of `other`, and any values.
    #[inline]
    pub(crate) fn become_like(&mut self, other: &Self) {
        let place = |floats: &Self| {
            let remote = floats.remote.as_ref();
            (
                floats.lines.len(),
                remote.map(|(own, lines)| (Arc::as_ptr(&own.device).cast::<()>(), *lines)),
            )
        };
        if place(self) != place(other) {
            *self = other.zeros_like();
        }
    }

    /// Moves them to a device, or with none back to the host.
    pub fn move_to(&mut self, device: Option<&Arc<dyn Device>>) {
        if self.remote.is_some() {
            *self = Self { lines: self.fetch().into_owned(), remote: None };
        }
        if let Some(device) = device.filter(|_| !self.lines.is_empty()) {
            let lines = std::mem::take(&mut self.lines);
            let handle = device.zeros(lines.len() * LANES);
            device.write(&handle, bytemuck::cast_slice(&lines));
            self.remote = Some((Remote { device: device.clone(), handle }, lines.len()));
        }
    }

    pub(crate) fn remote(&self) -> Option<&Remote> {
        self.remote.as_ref().map(|(remote, _)| remote)
    }

    pub(crate) fn handle(&self) -> &Handle {
        &self.remote().expect("all are on the same device").handle
    }

    /// The lines, wherever they are.
    pub(crate) fn fetch(&self) -> Cow<'_, [Line]> {
        let Some(Remote { device, handle }) = self.remote() else { return self.lines[..].into() };
        device.wait(&device.read(handle)).as_chunks().0.iter().copied().map(Line).collect()
    }

    /// Has their device make a change, and says whether they have one.
    #[inline]
    pub(crate) fn change<'a>(&mut self, change: impl FnOnce() -> Change<'a>) -> bool {
        self.remote().map(|remote| remote.device.change(&remote.handle, change())).is_some()
    }
}
