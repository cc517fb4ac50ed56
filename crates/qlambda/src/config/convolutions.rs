//! Convolutions that suit an image's size.
//!
//! There is no padding, so a stride that does not divide its input leaves the far edge unseen, and
//! later strides multiply what is lost. Kernels are therefore widened until they fit exactly.

use qlambda_nn::Convolution;

/// From this height and width on, an image has room for the convolutions of the DQN paper.
pub(super) const LARGE_SIDE: usize = 36;
/// The size for which the presets' own convolutions were published.
const ATARI_SIZE: [usize; 2] = [84, 84];
/// Convolutions are added until no more positions than this are left for the dense layers.
const MAX_POSITIONS: usize = 256;

fn layer([channels, kernel, stride]: [usize; 3]) -> Convolution {
    Convolution { channels, kernel, stride }
}

/// A preset's own, or else those of MinAtar's paper or of the DQN paper, made to fit.
pub(super) fn suited_to(size: [usize; 2], preferred: Option<&[Convolution]>) -> Vec<Convolution> {
    let usual = match size[0].min(size[1]) {
        LARGE_SIDE.. => [[32, 8, 4], [64, 4, 2], [64, 3, 1]].map(layer).into(),
        15.. => vec![layer([32, 4, 2])],
        _ => vec![layer([16, 3, 1])],
    };
    let fitted = |layers: &[Convolution]| match size {
        ATARI_SIZE => Some(layers.to_vec()),
        _ => covering(layers, size).map(|(layers, _)| layers),
    };
    let mut layers = preferred.and_then(fitted).or_else(|| fitted(&usual)).unwrap_or(usual);
    while let Some(left) = layers.iter().try_fold(size, |size, layer| layer.output_size(size))
        && left[0] * left[1] > MAX_POSITIONS
        && let Some((next, _)) = covering(&[layer([64, 3, 2])], left)
    {
        layers.extend(next);
    }
    layers
}

/// The nearest layers that leave the fewest rows and columns unseen, and how many that is.
fn covering(layers: &[Convolution], size: [usize; 2]) -> Option<(Vec<Convolution>, usize)> {
    let Some((&first, rest)) = layers.split_first() else { return Some((Vec::new(), 0)) };
    let strides = [first.stride, first.stride + 1, first.stride - 1].into_iter();
    let strides = strides.filter(|&stride| stride == first.stride || stride.min(first.stride) > 1);
    let candidates = strides.flat_map(|stride| {
        let least = first.kernel.max(stride);
        (least..least + stride).map(move |kernel| Convolution { kernel, stride, ..first })
    });
    let complete = |candidate: Convolution| {
        let (later, unseen) = covering(rest, candidate.output_size(size)?)?;
        let left_over: usize =
            size.iter().map(|side| (side - candidate.kernel) % candidate.stride).sum();
        Some(([vec![candidate], later].concat(), left_over + unseen * candidate.stride))
    };
    candidates.filter_map(complete).min_by_key(|&(_, unseen)| unseen)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unseen(size: [usize; 2], preferred: Option<&[Convolution]>) -> usize {
        let layers = suited_to(size, preferred);
        let left = layers.iter().fold(size, |size, layer| layer.output_size(size).unwrap());
        let seen = |side| {
            layers.iter().rev().fold(side, |side, layer| (side - 1) * layer.stride + layer.kernel)
        };
        (size[0] - seen(left[0])).max(size[1] - seen(left[1]))
    }

    #[test]
    fn a_square_is_seen_whole_and_any_other_shape_nearly() {
        let der = [[32, 5, 5], [64, 5, 5]].map(layer);
        for side in (5..=400).filter(|&side| side != 84) {
            assert_eq!([unseen([side; 2], None), unseen([side; 2], Some(&der))], [0, 0], "{side}");
        }
        for size in [[210, 160], [240, 320], [120, 160], [72, 96], [224, 256], [480, 640], [6, 300]]
        {
            assert!(unseen(size, None) * 30 <= size[0].max(size[1]), "{size:?}");
        }
    }
}
