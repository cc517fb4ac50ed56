//! The user's own code that a learner calls. Files hold no code, so it is given again on loading.

use std::{fmt, sync::Arc};

use super::Policy;
use crate::{Features, PolicyFunction};

/// The functions that the settings `features` and `policy` can stand for.
#[derive(Clone, Default)]
pub struct Extensions {
    /// Makes `features` default to `"function"`, and the approximator to `"linear"`.
    pub features: Option<Arc<dyn Features>>,
    /// Makes `policy` default to `"function"`.
    pub policy: Option<Arc<dyn PolicyFunction>>,
    /// The same for a policy in memory. A run keeps its own copy, so this need not be given again.
    pub greedy: Option<Policy>,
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
            .finish()
    }
}
