//! What a part asks of the rest of the learner. The planner refuses a need that cannot be met.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Need {
    /// Values from a network.
    Network,
    /// Updates on sampled transitions, and not planning.
    Samples,
    /// The outcome that happened, and not a model's expectation.
    SampledOutcomes,
    /// Targets that are computed anew for each update.
    FreshTargets,
    /// Returns that are a sum of rewards plus one discounted value.
    SingleBootstrap,
    /// Returns with no off-policy correction.
    NoCorrection,
    /// Stored transitions that can be drawn in the order in which they happened.
    Sequences,
    /// One set of weights that acts and learns.
    OneNetwork,
    /// No eligibility traces.
    ForwardView,
    /// No gradient through the target.
    SemiGradient,
    /// One network of scalar action values that seeks the best policy while it acts, with Pop-Art.
    PlainNetwork,
    /// Targets that read only the best action's value and the taken one's, from one scalar network.
    GreedyTargets,
    /// The action that was taken in the next state.
    NextAction,
    /// The probabilities of the explorer's policy in the next state.
    NextPolicy,
    /// The next state's whole distribution of returns.
    NextAtoms,
    /// The target network's values, and the mask, of the state where the step began.
    CurrentValues,
}
