//! Turns each number of a batch into the inputs of its column.

use qlambda_nn::Isa;

use super::{Column, FAINT_SWITCH, Input, MAX_STANDARD_SCORE};

/// Rows are prepared in groups of about this many inputs, which stay in the cache.
const CACHED_INPUTS: usize = 1 << 16;
/// Neighbouring standard scores are computed this many at once.
const SCORES_AT_ONCE: usize = 8;

/// Each has as many ones as its index, and then zeros.
static STAIRS: [[f32; 8]; 9] = {
    let (mut stairs, mut at) = ([[0.0; 8]; 9], 0);
    while at < 72 {
        stairs[at / 8][at % 8] = if at % 8 < at / 8 { 1.0 } else { 0.0 };
        at += 1;
    }
    stairs
};

#[inline(always)]
fn standard_score(x: f32, center: f64, per_deviation: f64) -> f32 {
    ((f64::from(x) - center) * per_deviation).clamp(-MAX_STANDARD_SCORE, MAX_STANDARD_SCORE) as f32
}

/// Gives the first `count` of `inputs` this value. The later ones of a row are still zeros.
#[inline(always)]
fn switch_on(inputs: &mut [f32], count: usize, value: f32) {
    // A loop of that length would be mispredicted.
    match (inputs.first_chunk_mut(), STAIRS.get(count)) {
        (Some(inputs), Some(stair)) => *inputs = stair.map(|switch| switch * value),
        _ => inputs[..count].fill(value),
    }
}

impl Input {
    /// From `[row, column]` to `[row, input]`.
    pub(super) fn prepare(&self, numbers: &[f32], buffer: &mut Vec<f32>) {
        buffer.clear();
        buffer.resize(numbers.len() / self.columns.len() * self.width, 0.0);
        let rows = CACHED_INPUTS.div_ceil(self.width);
        for (numbers, inputs) in
            numbers.chunks(rows * self.columns.len()).zip(buffer.chunks_mut(rows * self.width))
        {
            self.fill(numbers, inputs);
        }
    }

    /// Writes the inputs of some rows into zeros, column by column.
    fn fill(&self, numbers: &[f32], buffer: &mut [f32]) {
        let (mut index, mut first) = (0, 0);
        while let Some(column) = self.columns.get(index) {
            if self.fill_scores(index, numbers, &mut buffer[first..]) {
                (index, first) = (index + SCORES_AT_ONCE, first + SCORES_AT_ONCE);
                continue;
            }
            let rows = numbers.chunks_exact(self.columns.len());
            let pairs = buffer.chunks_exact_mut(self.width).zip(rows.map(|row| row[index]));
            match column {
                Column::Scaled(scale) => pairs.for_each(|(row, x)| row[first] = x * scale),
                Column::OneHot(set) => {
                    pairs.for_each(|(row, x)| row[first + set.observed(x)] = 1.0)
                }
                Column::Embedded(set) => {
                    pairs.for_each(|(row, x)| row[first] = (set.observed(x) + 1) as f32)
                }
                Column::Thermometer(set) => pairs
                    .for_each(|(row, x)| switch_on(&mut row[first..], set.observed(x) + 1, 1.0)),
                Column::Coded { set, scale } => {
                    for (row, x) in pairs {
                        let above = x - set.start as f32;
                        let code = above as usize;
                        if code < set.n && code as f32 == above {
                            row[first + code] = 1.0;
                        }
                        row[first] = (above * scale)
                            .clamp(-MAX_STANDARD_SCORE as f32, MAX_STANDARD_SCORE as f32);
                    }
                }
                Column::Standardized(_) | Column::Winsorized(_) | Column::Graded(_) => {
                    let (center, scale) = column.center_and_scale().unwrap_or_default();
                    let per_deviation = 1.0 / scale;
                    for (row, x) in pairs {
                        row[first] = standard_score(x, center, per_deviation);
                        if let Column::Graded(set) = column {
                            let above = ((x - set.start as f32) as usize).min(set.n - 1);
                            switch_on(&mut row[first + 1..], above, FAINT_SWITCH);
                        }
                    }
                }
            }
            (index, first) = (index + 1, first + column.width());
        }
    }

    /// If the next columns from `index` on all give standard scores, writes them to the start of each row.
    fn fill_scores(&self, index: usize, numbers: &[f32], buffer: &mut [f32]) -> bool {
        let is_score =
            |column: &Column| matches!(column, Column::Standardized(_) | Column::Winsorized(_));
        let group = self.columns[index..].first_chunk::<SCORES_AT_ONCE>();
        let Some(group) = group.filter(|group| group.iter().all(is_score)) else { return false };
        let moments = group.each_ref().map(|column| column.center_and_scale().unwrap_or_default());
        let (centers, factors) = (moments.map(|both| both.0), moments.map(|both| 1.0 / both.1));
        Isa::default().run(
            #[inline(always)]
            || {
                for (inputs, row) in
                    buffer.chunks_mut(self.width).zip(numbers.chunks_exact(self.columns.len()))
                {
                    let (row, mut scores) =
                        (&row[index..][..SCORES_AT_ONCE], [0.0; SCORES_AT_ONCE]);
                    for at in 0..SCORES_AT_ONCE {
                        scores[at] = standard_score(row[at], centers[at], factors[at]);
                    }
                    inputs[..SCORES_AT_ONCE].copy_from_slice(&scores);
                }
            },
        );
        true
    }
}
