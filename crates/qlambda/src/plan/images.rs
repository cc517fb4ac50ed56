//! Plans which parts of an observation are images, and their convolutions.

use qlambda_nn::{Convolution, Tower};

use super::Planner;
use crate::{
    Result, Settings, Space,
    error::{ensure, invalid},
    settings::{Approximator, ChannelOrder},
    space::{Field, Packing, Picture},
};

/// From this height and width on, an image has room for the convolutions of the DQN paper.
const LARGE_SIDE: usize = 36;
/// Convolutions are added until no more positions than this are left for the dense layers.
const MAX_POSITIONS: usize = 144;
const MAX_CONVOLUTIONS: usize = 32;

/// The images that a network with these settings would see.
pub(super) fn pictures(space: &Space, settings: &Settings) -> Vec<Picture> {
    let is_asked_for = settings.conv.as_ref().map(|conv| !conv.is_empty());
    let picture = |field: Field| {
        let picture = Picture::of(field, space.frames().1, settings.channel_order)?;
        let side = picture.image.height.min(picture.image.width);
        // A plain table of floats is more often a history or a list than a picture.
        let looks_like_one = match field.space.shape().len() {
            2 => side >= 8 && !picture.image.is_float,
            _ => side >= 5,
        };
        is_asked_for.unwrap_or(looks_like_one).then_some(picture)
    };
    let is_network = settings.approximator.is_none_or(|kind| kind == Approximator::Network);
    space.fields().into_iter().filter(|_| is_network).filter_map(picture).collect()
}

/// Whether there are images, and if so whether any is large.
pub(super) fn are_large(pictures: &[Picture]) -> Option<bool> {
    pictures.iter().map(|own| own.image.height.min(own.image.width) >= LARGE_SIDE).max()
}

/// Those of MinAtar's paper or of the DQN paper, and more where the image is larger than theirs.
fn usual_convolutions(mut size: [usize; 2]) -> Vec<Convolution> {
    let layer = |[channels, kernel, stride]: [usize; 3]| Convolution { channels, kernel, stride };
    let mut layers: Vec<_> = match size[0].min(size[1]) {
        LARGE_SIDE.. => [[32, 8, 4], [64, 4, 2], [64, 3, 1]].map(layer).into(),
        15.. => vec![layer([32, 4, 2])],
        _ => vec![layer([16, 3, 1])],
    };
    size = layers.iter().fold(size, |size, layer| layer.output_size(size).unwrap_or(size));
    while size[0] * size[1] > MAX_POSITIONS {
        let next = layer([64, size[0].min(size[1]).min(3), 2]);
        size = next.output_size(size).unwrap_or_default();
        layers.push(next);
    }
    layers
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
            self.in_effect.conv.clone_from(&self.wanted.conv);
        }
        let is_picture = |field: &&Field| pictures.iter().any(|own| own.start == field.start);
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
            let convolutions = match self.wanted.conv.clone() {
                // A preset's own are for the images of its paper, and give way on others.
                Some(own) if self.user.conv.is_some() || fits(&own, size).is_ok() => own,
                _ => usual_convolutions(size),
            };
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
