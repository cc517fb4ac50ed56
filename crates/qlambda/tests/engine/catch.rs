//! A ball falls down a small picture, and a paddle in the last row must meet it.

use std::sync::{Arc, Mutex};

use qlambda::{Env, EnvSpec, Space, Spaces, Step, UserError};

const HEIGHT: usize = 5;
const WIDTH: usize = 6;

#[derive(Default)]
pub struct Catch {
    ball: [usize; 2],
    paddle: usize,
    seeds: Option<Arc<Mutex<Vec<u64>>>>,
}

impl Catch {
    pub const PIXELS: usize = HEIGHT * WIDTH * 2;

    /// Notes the seed of each episode.
    pub fn telling(seeds: Arc<Mutex<Vec<u64>>>) -> Self {
        Self { seeds: Some(seeds), ..Self::default() }
    }

    fn draw(&self, picture: &mut [f32]) {
        picture.fill(0.0);
        picture[(self.ball[0] * WIDTH + self.ball[1]) * 2] = 255.0;
        picture[((HEIGHT - 1) * WIDTH + self.paddle) * 2 + 1] = 255.0;
    }
}

impl Env for Catch {
    fn spec(&self) -> EnvSpec {
        EnvSpec::new(Spaces::new(Space::bytes(&[HEIGHT, WIDTH, 2], 255), 3))
    }

    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), UserError> {
        self.seeds.iter().for_each(|seeds| seeds.lock().unwrap().push(seed));
        (self.ball, self.paddle) = ([0, seed as usize % WIDTH], WIDTH / 2);
        self.draw(observation);
        Ok(())
    }

    fn step(&mut self, action: i64, observation: &mut [f32]) -> Result<Step, UserError> {
        self.paddle = (self.paddle + action as usize).saturating_sub(1).min(WIDTH - 1);
        self.ball[0] += 1;
        self.draw(observation);
        let has_landed = self.ball[0] == HEIGHT - 1;
        Ok(Step::new(f64::from(has_landed && self.paddle == self.ball[1]), has_landed))
    }
}
