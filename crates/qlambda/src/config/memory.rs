//! Plans a network's memory.

use qlambda_nn::Units;

use super::{Planner, method::Method, take};
use crate::{
    Result,
    base::{need::Need, settings::Memory, space::MemorySpec},
    parts::qfunction::ModelSpec,
};

const DEFAULT_WIDTH: usize = 128;
const NEEDS: &[Need] = &[
    Need::OneNetwork,
    Need::ForwardView,
    Need::Sequences,
    Need::SemiGradient,
    Need::SampledOutcomes,
];

impl Planner<'_> {
    /// Sets `memory`.
    pub(super) fn plan_memory(&mut self, method: &Method) -> Result<()> {
        let width = match take!(self.memory) {
            None | Some(Memory::Off) => {
                self.in_effect.observe_reward = self.wanted.observe_reward.filter(|is_on| !is_on);
                return Ok(());
            }
            Some(Memory::On) => DEFAULT_WIDTH,
            Some(Memory::Width(width)) => width.next_multiple_of(Units::WIDTH_STEP),
        };
        self.require("`memory`", NEEDS, method)?;
        // A saved run keeps its width, whatever the default has become.
        let width = match self.saved_model() {
            Some(ModelSpec::Network(saved)) => saved.graph.state_width(),
            _ => width,
        };
        let observes_reward = take!(self.observe_reward, false);
        self.memory =
            Some(MemorySpec::new(self.task.spaces, width, observes_reward, method.clips_rewards));
        Ok(())
    }
}
