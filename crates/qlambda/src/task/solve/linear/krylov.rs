//! BiCGSTAB (van der Vorst, 1992). faer's own takes its sums by the CPU's vector width, and cannot
//! be interrupted.

/// The second half of a step is lengthened below this cosine, which keeps the recurrence accurate
/// (Sleijpen and van der Vorst, 1995).
const LEAST_COSINE: f64 = 0.7;

pub struct Krylov {
    solution: Vec<f64>,
    residual: Vec<f64>,
    shadow: Vec<f64>,
    direction: Vec<f64>,
    /// Residuals do not fall steadily, so the least is kept with its solution.
    pub least: f64,
    pub best: Vec<f64>,
}

impl Krylov {
    pub fn new(right: Vec<f64>) -> Self {
        Self {
            solution: vec![0.0; right.len()],
            best: vec![0.0; right.len()],
            least: norm(&right),
            // The right side itself is a poor shadow where it is 0 in most states.
            shadow: (1..).zip(&right).map(|(at, entry)| entry + 0.01 * scatter(at)).collect(),
            direction: right.clone(),
            residual: right,
        }
    }

    /// `apply` gives a vector's rough solution, and the matrix times that.
    pub fn step(&mut self, enough: f64, apply: impl Fn(&[f64]) -> [Vec<f64>; 2]) {
        let before = dot(&self.shadow, &self.residual);
        let [first, first_image] = apply(&self.direction);
        let alpha = before / dot(&self.shadow, &first_image);
        let size = self.advance(alpha, &first, &first_image);
        if size <= enough {
            return;
        }
        let [second, image] = apply(&self.residual);
        let length = size / norm(&image);
        let cosine = dot(&image, &self.residual) * length / (size * size);
        let omega = length * cosine.abs().max(LEAST_COSINE).copysign(cosine);
        self.advance(omega, &second, &image);
        let beta = dot(&self.shadow, &self.residual) / before * alpha / omega;
        for ((direction, residual), image) in
            self.direction.iter_mut().zip(&self.residual).zip(first_image)
        {
            *direction = residual + beta * (*direction - omega * image);
        }
    }

    fn advance(&mut self, length: f64, step: &[f64], image: &[f64]) -> f64 {
        add(&mut self.solution, length, step);
        add(&mut self.residual, -length, image);
        let size = norm(&self.residual);
        if size < self.least {
            self.least = size;
            self.best.copy_from_slice(&self.solution);
        }
        size
    }
}

/// Spreads whole numbers evenly from 0 to 1.
fn scatter(index: u32) -> f64 {
    f64::from(index.wrapping_mul(0x9e37_79b9)) / f64::from(u32::MAX)
}

pub fn add(sum: &mut [f64], factor: f64, other: &[f64]) {
    sum.iter_mut().zip(other).for_each(|(sum, other)| *sum += factor * other);
}

fn norm(vector: &[f64]) -> f64 {
    dot(vector, vector).sqrt()
}

/// In eight running sums, which the compiler may keep in vectors of any width.
fn dot(a: &[f64], b: &[f64]) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (a, b) in a.iter().zip(b) {
        (0..8).for_each(|lane| sums[lane] += a[lane] * b[lane]);
    }
    sums.into_iter().chain(a_rest.iter().zip(b_rest).map(|(a, b)| a * b)).sum()
}
