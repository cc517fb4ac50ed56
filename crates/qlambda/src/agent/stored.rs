//! A [`Run`] as named state. Loading plans the run again from its settings, and each part then
//! loads its own entries.

use std::sync::Arc;

use super::{Run, imitate};
use crate::{
    Config, Policy, Result, Settings,
    base::state::{MAX_PARTS, State, Stateful, misfit, stateful},
    config::{Feed, Resumed, Task},
    learner::{Guide, Teacher},
    parts::qfunction::ModelSpec,
    policy::Metadata,
};

stateful!(Run; "journal": journal, "episodes": stats, "evaluator": evaluator, "stacks": stacks, "diagnosed_at": diagnosed_at,
    "diagnostics": diagnostics, "evaluates_elsewhere": evaluates_elsewhere, "model_checksum": model_checksum;
    if |run| run.journal.iter().all(|journal| journal.fits(run.learner.spaces())));

impl Run {
    pub fn to_state(&self) -> State<'_> {
        let mut state = State::default();
        state.put_spec("config", &self.config.to_string());
        state.put_spec("gpu", &self.gpu);
        self.dataset_rows.save("dataset_rows", &mut state);
        self.save_learner(&mut state);
        self.save("", &mut state);
        state
    }

    pub fn save_learner<'a>(&'a self, state: &mut State<'a>) {
        self.learner.metadata.save("learner", state);
        state.put_spec("learner.model", &self.learner.q.members[0].spec());
        self.learner.save("learner", state);
        if let Some(guide) = &self.learner.guide {
            guide.save("guide", state);
            guide.teacher.save("guide.teacher", state);
        }
        self.given_policy.iter().for_each(|policy| policy.save("given_policy", state));
    }

    /// `config` is the run's own, with the user's functions.
    pub fn from_state(config: Config, mut state: State) -> Result<Self> {
        let state = &mut state;
        let (metadata, model) =
            (Metadata::read("learner", state)?, state.take_spec::<ModelSpec>("learner.model")?);
        if !model.fits(&metadata.spaces.observations, metadata.outputs()) {
            return Err(misfit("learner.model"));
        }
        let mut given_policy =
            state.has("given_policy").then(|| Policy::read("given_policy", state)).transpose()?;
        // It may have no use for the learner's own features.
        given_policy.iter_mut().for_each(|policy| drop(policy.attach(&config.extensions)));
        let feed = match state.read("dataset_rows")? {
            Some(rows) => Feed::Dataset { rows, observations: &[], is_fit: false, trees: None },
            None if state.has("journal") => {
                Feed::Environments(config.settings.n_envs.unwrap_or(1).min(MAX_PARTS))
            }
            None => Feed::Caller,
        };
        let resumed = Resumed { model, given_policy: given_policy.map(Arc::new) };
        let task = Task {
            can_evaluate: true,
            can_make_more: true,
            resumed: Some(&resumed),
            ..Task::new(&metadata.spaces, feed)
        };
        let recorded = Config {
            inherited: config.settings.clone(),
            settings: Settings::default(),
            ..config.clone()
        };
        let mut run = Self { config, gpu: state.take_spec("gpu")?, ..Self::new(&task, &recorded)? };
        if run.learner.metadata.has_action_values != metadata.has_action_values {
            return Err(misfit("learner.metadata"));
        }
        run.learner.metadata = metadata;
        run.learner.load("learner", state)?;
        if state.has("guide") {
            let teacher = Teacher::read(
                "guide.teacher",
                state,
                &run.config.extensions,
                &run.learner.metadata,
                imitate,
            )?;
            run.learner.guide.insert(Guide::new(teacher, 0).into()).load("guide", state)?;
        }
        run.learner.reserve()?;
        run.load("", state)?;
        run.evaluator.policies().try_for_each(|policy| policy.attach(&run.config.extensions))?;
        std::mem::take(state).finish().map(|()| run)
    }
}
