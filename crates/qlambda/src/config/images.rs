//! Plans which parts of an observation are images, and their towers.

use qlambda_nn::{Convolution, Tower};

use super::{
    Planner,
    convolutions::{LARGE_SIDE, suited_to},
};
use crate::{
    Result, Settings, Space, Spaces,
    base::{
        error::{ensure, invalid},
        settings::{Approximator, ChannelOrder},
        space::{Field, Packing, Picture},
    },
    parts::qfunction::{Column, codes_of},
};

const MAX_CONVOLUTIONS: usize = 32;

/// A map whose codes would take more inputs than this is an image.
const MAX_CODED_INPUTS: usize = 1 << 13;

/// Where the fields begin that a network with these settings would take as codes.
pub(super) fn coded_fields(spaces: &Spaces, settings: &Settings) -> Vec<usize> {
    let is_coded = |&(index, Field { space, .. }): &(usize, Field)| {
        let is_map = space.shape().len() > 1;
        let has_integers = spaces.element_types.get(index).is_some_and(|kind| kind.contains("int"));
        let may_hold_codes = match space {
            Space::MultiDiscrete { .. } => is_map,
            Space::Bytes { max, .. } => is_map || *max < 32,
            Space::Box { low, .. } => has_integers || (is_map && low.iter().all(|&low| low == 0.0)),
            _ => false,
        };
        let frames = settings.frame_stack.unwrap_or(1);
        let fits = |columns: Vec<Column>| {
            frames * columns.iter().map(Column::width).sum::<usize>() <= MAX_CODED_INPUTS
        };
        let is_convolved = is_map && (settings.conv.is_some() || settings.channel_order.is_some());
        may_hold_codes
            && !is_convolved
            && space.width() <= MAX_CODED_INPUTS
            && codes_of(space).is_some_and(fits)
    };
    let is_wanted = settings.one_hot_codes == Some(true) && spaces.lists().is_empty();
    let fields = spaces.observations.fields().into_iter().enumerate();
    fields.filter(|field| is_wanted && is_coded(field)).map(|(_, field)| field.start).collect()
}

/// The images that a network with these settings would see.
pub(super) fn pictures(spaces: &Spaces, settings: &Settings) -> Vec<Picture> {
    let (space, coded) = (&spaces.observations, coded_fields(spaces, settings));
    let picture = |field: Field| {
        let picture = Picture::of(field, space.frames().1, settings.channel_order)?;
        let side = picture.image.height.min(picture.image.width);
        let looks_like_one = match field.space.shape().len() {
            2 if !picture.image.is_float => side >= 8,
            // A table of floats is more often a history or a list than a picture.
            2 => {
                side >= LARGE_SIDE
                    && field.space.bounds().concat().iter().all(|bound| bound.abs() < 1e9)
            }
            _ => side >= 5,
        };
        Some((picture, looks_like_one))
    };
    let fields = space.fields().into_iter().filter(|field| !coded.contains(&field.start));
    let arrays: Vec<_> = fields.filter_map(picture).collect();
    let takes_any =
        settings.conv.is_some() && !arrays.iter().any(|&(_, looks_like_one)| looks_like_one);
    let convolves = spaces.lists().is_empty()
        && settings.approximator.is_none_or(|kind| kind == Approximator::Network)
        && settings.conv.as_ref().is_none_or(|conv| !conv.is_empty());
    arrays
        .into_iter()
        .filter(|&(_, looks_like_one)| convolves && (looks_like_one || takes_any))
        .map(|array| array.0)
        .collect()
}

/// Whether there are images, and if so whether any is large.
pub(super) fn are_large(pictures: &[Picture]) -> Option<bool> {
    pictures.iter().map(|picture| picture.image.height.min(picture.image.width) >= LARGE_SIDE).max()
}

fn fits(convolutions: &[Convolution], size: [usize; 2]) -> Result<()> {
    let mut layers = convolutions.iter().enumerate();
    let shrink = |[height, width]: [usize; 2], (index, layer): (usize, &Convolution)| {
        layer.output_size([height, width]).ok_or_else(|| {
            let (number, kernel) = (index + 1, layer.kernel);
            invalid!("layer {number} of `conv` has a kernel of {kernel}, but its input is {height} × {width}")
        })
    };
    layers.try_fold(size, shrink).map(drop)
}

impl Planner<'_> {
    pub(super) fn has_large_images(&self) -> Option<bool> {
        are_large(&self.packing.pictures)
    }

    pub(super) fn towers(&mut self) -> Result<Vec<Tower>> {
        let (space, Packing { pictures, .. }) = (&self.task.spaces.observations, &self.packing);
        let fields = space.fields();
        if fields.iter().any(|&field| Picture::of(field, 1, None).is_some()) {
            self.in_effect.conv.clone_from(&self.chosen.conv);
        }
        let is_picture =
            |field: &&Field| pictures.iter().any(|picture| picture.start == field.start);
        let mut orders = fields
            .iter()
            .filter(is_picture)
            .filter_map(|field| ChannelOrder::of(&field.space.shape()));
        if let Some(first) = orders.next() {
            let is_common = orders.all(|order| order == first);
            self.in_effect.channel_order = self.wanted.channel_order.or(is_common.then_some(first));
        }
        let mut towers = Vec::new();
        for Picture { image, .. } in pictures {
            let size = [image.height, image.width];
            let convolutions = self
                .chosen
                .conv
                .clone()
                .unwrap_or_else(|| suited_to(size, self.wanted.conv.as_deref()));
            ensure!(
                convolutions.len() <= MAX_CONVOLUTIONS,
                "`conv` may have at most {MAX_CONVOLUTIONS} layers"
            );
            fits(&convolutions, size)?;
            towers.push(Tower { image: *image, convolutions });
        }
        if let Some(Tower { convolutions: first, .. }) = towers.first()
            && towers.iter().all(|tower| tower.convolutions == *first)
        {
            self.in_effect.conv = Some(first.clone());
        }
        Ok(towers)
    }
}
