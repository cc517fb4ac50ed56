//! A buffer on the host or on a device: moving and copying it.

use std::{borrow::Cow, sync::Arc};

use super::ParameterBuffer;
use crate::{
    device::{Change, Device, Handle, Remote},
    matrix::{LANES, Line},
};

impl Clone for ParameterBuffer {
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

impl PartialEq for ParameterBuffer {
    fn eq(&self, other: &Self) -> bool {
        self.fetch() == other.fetch()
    }
}

impl ParameterBuffer {
    /// As many zeros, in the same place.
    pub(crate) fn zeros_like(&self) -> Self {
        let Some((remote, lines)) = &self.remote else { return Self::zeros(self.lines.len()) };
        let zeros = remote.beside(remote.device.zeros(lines * LANES));
        Self { lines: Vec::new(), remote: Some((zeros, *lines)) }
    }

    /// Takes the size and the place of `other`, and any values.
    #[inline]
    pub(crate) fn become_like(&mut self, other: &Self) {
        let place = |buffer: &Self| {
            let remote = buffer.remote.as_ref();
            (
                buffer.lines.len(),
                remote.map(|(remote, lines)| (Arc::as_ptr(&remote.device).cast::<()>(), *lines)),
            )
        };
        if place(self) != place(other) {
            *self = other.zeros_like();
        }
    }

    /// Moves it to a device, or with none back to the host.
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
        device.synchronize(&device.read(handle)).as_chunks().0.iter().copied().map(Line).collect()
    }

    /// Changes its floats on the host. A device is waited for, so this is for rare changes.
    pub(crate) fn edit(&mut self, change: impl FnOnce(&mut [f32])) {
        let Some(Remote { device, handle }) = self.remote() else {
            return change(bytemuck::cast_slice_mut(&mut self.lines));
        };
        let mut floats = device.synchronize(&device.read(handle));
        change(&mut floats);
        device.write(handle, &floats);
    }

    /// Has its device make a change, and says whether it is on one.
    #[inline]
    pub(crate) fn change<'a>(&mut self, change: impl FnOnce() -> Change<'a>) -> bool {
        self.remote().map(|remote| remote.device.change(&remote.handle, change())).is_some()
    }
}
