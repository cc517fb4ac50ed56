//! The user's own code that a learner calls. Files hold no code, so it is given again on loading.

use std::{fmt, sync::Arc};

use super::Policy;
use crate::{DataTable, Features, PolicyFunction, UserError};

/// The functions that the settings `features`, `policy` and `warm_start` can stand for.
#[derive(Clone, Default)]
pub struct Extensions {
    /// Makes `features` default to `"function"`, and the approximator to `"linear"`.
    pub features: Option<Arc<dyn Features>>,
    /// Makes `policy` default to `"function"`.
    pub policy: Option<Arc<dyn PolicyFunction>>,
    /// The same for a policy in memory. A run keeps its own copy, so this need not be given again.
    pub greedy: Option<Policy>,
    /// Takes the place of a path in `warm_start`, which is then `"given"`.
    pub warm_start: Option<WarmStart>,
}

/// A rule of the user's own. For an observation it gives the action as the environment takes it: a number for each
/// entry, or the one number.
pub type RuleFunction = dyn Fn(&[f32]) -> Result<Vec<f64>, UserError> + Send + Sync;

/// What leads an agent until its own policy earns more.
#[derive(Clone)]
#[non_exhaustive]
pub enum WarmStart {
    /// A run keeps its own copy.
    Policy(Arc<Policy>),
    /// The policy that [`fit`](crate::fit) finds in this log.
    Log(Arc<DataTable>),
    /// A run that is loaded without it goes on with its imitation of it.
    Rule(Arc<RuleFunction>),
}

impl Extensions {
    pub(crate) fn has_policy(&self) -> bool {
        self.policy.is_some() || self.greedy.is_some()
    }
}

impl fmt::Debug for Extensions {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let mut fields = formatter.debug_struct("Extensions");
        fields
            .field("features", &self.features.is_some())
            .field("policy", &self.has_policy())
            .field("warm_start", &self.warm_start.is_some())
            .finish()
    }
}
