//! Follows each stream of experience from one action to the next.

mod deciding;

use super::Selection;
use crate::{
    Spaces, UserError,
    base::{
        actions::allows,
        random::Rng,
        space::{Observations, Observed, Packing},
        state::{List, stateful},
    },
    parts::{
        explore::{Choice, Context, Counts, Explorer, Rarity, Role, Sampling, States, ValueSource},
        qfunction::{Ensemble, Weights},
        replay::{CountModel, Record, Transition},
        returns::{Objective, TaskStats},
    },
};

pub(crate) struct Actor {
    pub explorer: Box<dyn Explorer>,
    pub counts: Option<Counts>,
    pub rarity: Option<Rarity>,
    /// Steps at the start in which actions are uniform.
    pub warm_up_steps: u64,
    /// The step from which returns are cut before an exploring action.
    pub cuts_from: Option<u64>,
    /// Whether a target needs the next action, which is then chosen when its state is observed.
    pub chooses_ahead: bool,
    /// Whether returns end before an action that the user put in the place of the actor's.
    pub cuts_before_overrides: bool,
    /// Whether transitions hold the mask that their action was chosen under.
    pub keeps_masks: bool,
    /// The entries of an action that is factored or picks a candidate; otherwise 0.
    pub entries: usize,
    rng: Rng,
    streams: List<Stream>,
    choices: Vec<Choice>,
    /// These two are `[row, action]`.
    values: Vec<f64>,
    novelty: Vec<f64>,
    /// `[row, objective, action]`, where there are several objectives.
    predicted: Vec<f64>,
    /// `[action]`
    probabilities: Vec<f64>,
    unpacked: Vec<f32>,
}

/// Where one trajectory stands.
#[derive(Default)]
struct Stream {
    /// Empty between episodes.
    observation: Observations,
    /// Empty if there is none, or none is kept.
    mask: Vec<bool>,
    /// The action whose outcome has not been observed yet.
    taken: Option<usize>,
    /// The action that was chosen and not yet taken.
    pending: Option<usize>,
    pending_probability: f64,
    /// Where there are `entries`, these are the action, and the two above are only ever 0.
    levels: Vec<u16>,
    /// The discounted sum of the episode's rewards, with the latest counting most.
    discounted_return: f64,
}

stateful!(Actor; "explorer": explorer, "counts": counts, "rarity": rarity, "rng": rng, "streams": streams);
stateful!(Stream = Stream::default; "numbers": observation.numbers, "pixels": observation.pixels, "mask": mask,
    "taken": taken, "pending": pending, "levels": levels, "discounted_return": discounted_return);

impl Stream {
    /// Takes these as its `levels` if it has any, and gives what stands for them as an action.
    fn hold(&mut self, indices: &[usize]) -> usize {
        self.levels.iter_mut().zip(indices).for_each(|(level, &index)| *level = index as u16);
        if self.levels.is_empty() { indices[0] } else { 0 }
    }
}

impl Actor {
    pub fn new(explorer: Box<dyn Explorer>, actions: usize, rng: Rng) -> Self {
        Self {
            explorer,
            counts: None,
            rarity: None,
            warm_up_steps: 0,
            cuts_from: None,
            chooses_ahead: false,
            cuts_before_overrides: true,
            keeps_masks: false,
            entries: 0,
            rng,
            streams: List::default(),
            choices: Vec::new(),
            values: Vec::new(),
            novelty: Vec::new(),
            predicted: Vec::new(),
            probabilities: vec![0.0; actions],
            unpacked: Vec::new(),
        }
    }

    /// Whether loaded streams have the shapes of this task.
    pub fn fits(&self, packing: &Packing) -> bool {
        let actions = self.probabilities.len();
        self.streams.iter().all(|Stream { observation, mask, taken, pending, levels, .. }| {
            let shape = (observation.numbers.len(), observation.pixels.len());
            (shape == (packing.numbers, packing.pixel_bytes)
                || (shape.0 > 0 && !packing.lists.is_empty())
                || (shape == (0, 0) && taken.is_none()))
                && [0, actions].contains(&mask.len())
                && (levels.len() == self.entries || taken.is_none())
                && *taken.max(pending) < Some(actions)
        })
    }

    pub fn awaits_outcome(&self, stream: usize) -> bool {
        self.streams.get(stream).is_some_and(|stream| stream.taken.is_some())
    }

    pub fn streams(&self) -> usize {
        self.streams.len()
    }

    pub fn is_between_episodes(&self, stream: usize) -> bool {
        self.streams[stream].observation.is_empty()
    }

    /// The observation of a stream that awaits an outcome, and the indices of its action.
    pub fn taken(&self, stream: usize) -> (Observed<'_>, impl Iterator<Item = usize> + Clone) {
        let Stream { observation, taken, levels, .. } = &self.streams[stream];
        (
            observation.view(),
            levels.iter().map(|&level| level.into()).chain(taken.filter(|_| levels.is_empty())),
        )
    }

    /// Those of the latest [`request`](Self::request).
    pub fn choices(&self) -> &[Choice] {
        &self.choices
    }

    /// Whether it keeps the values that it has acted on, for [`values_of`](Self::values_of).
    pub fn shows_values(&self) -> bool {
        self.entries == 0 && self.explorer.values() == ValueSource::Mean
    }

    /// Those of a row of the latest choices.
    pub fn values_of(&self, row: usize) -> Option<&[f64]> {
        self.values.chunks(self.probabilities.len()).nth(row)
    }

    pub fn choices_mut(&mut self) -> &mut [Choice] {
        &mut self.choices
    }

    /// Writes the index for each entry of the action that a stream has chosen and not yet taken.
    pub fn write_pending(&self, stream: usize, indices: &mut [usize]) {
        let stream = &self.streams[stream];
        indices[0] = stream.pending.expect("an action was chosen");
        indices.iter_mut().zip(&stream.levels).for_each(|(index, &level)| *index = level.into());
    }

    /// Gives the choice with this index another action.
    pub fn replace_pending(&mut self, choice: usize, indices: &[usize]) {
        let stream = &mut self.streams[self.choices[choice].stream];
        (stream.pending, stream.pending_probability) = (Some(stream.hold(indices)), 1.0);
        // Returns run on through a teacher's actions, which are likely good.
        self.choices[choice].is_exploring = false;
    }

    /// Whether a stream that awaits an outcome was offered this action, as far as it has kept its mask.
    pub fn could_take(
        &self,
        stream: usize,
        packing: &Packing,
        spaces: &Spaces,
        indices: &[usize],
    ) -> bool {
        let (Stream { observation, mask, .. }, mut buffer) = (&self.streams[stream], Vec::new());
        let mask = (!mask.is_empty()).then_some(&mask[..]);
        spaces.allows_all(packing.unpack(observation.view(), &mut buffer), mask, indices)
    }

    /// Replaces the action that awaits an outcome, and says whether this one differs.
    pub fn replace_taken(&mut self, stream: usize, indices: &[usize]) -> bool {
        let differs = !self.taken(stream).1.eq(indices.iter().copied());
        let stream = &mut self.streams[stream];
        stream.taken = Some(stream.hold(indices));
        differs
    }

    pub fn observation_differs(&self, stream: usize, observation: Observed) -> bool {
        let stands = self.streams.get(stream).map(|stream| &stream.observation);
        stands.is_some_and(|stands| !stands.is_empty() && stands.view() != observation)
    }

    /// Whether a stream's episode can go on from `state`, and need not be abandoned.
    #[inline]
    pub fn can_continue(&mut self, stream: usize, state: States) -> bool {
        let Stream { taken, pending, .. } = *self.streams.of(stream);
        let is_withdrawn = taken.is_some() && self.chooses_ahead;
        let is_forbidden = pending.is_some_and(|action| !allows(state.masks, action));
        !(is_withdrawn || is_forbidden || self.observation_differs(stream, state.packed))
    }

    #[inline]
    pub fn arrive(&mut self, stream: usize, state: States) {
        let Stream { observation, mask, .. } = &mut self.streams[stream];
        if observation.is_empty() {
            observation.push(state.packed);
        }
        if self.keeps_masks {
            state.masks.unwrap_or_default().clone_into(mask);
        }
    }

    /// Notes which pairs of a row and a stream need an action, and says whether any does.
    #[inline]
    pub fn request(&mut self, rows: impl Iterator<Item = (usize, usize)>) -> bool {
        let undecided = rows.filter(|&(_, stream)| self.streams[stream].pending.is_none());
        self.choices.clear();
        self.choices.extend(undecided.map(|(row, stream)| Choice {
            stream,
            row,
            ..Choice::default()
        }));
        !self.choices.is_empty()
    }

    fn is_warming_up(&self, step: u64) -> bool {
        step < self.warm_up_steps && self.explorer.values() != ValueSource::Unused
    }

    /// The values that the explorer reads for a whole batch, if it does.
    pub fn predict(
        &mut self,
        q: &mut Ensemble,
        observations: Observed,
        step: u64,
    ) -> Result<&[f64], UserError> {
        self.values.clear();
        if self.explorer.values() == ValueSource::Mean && !self.is_warming_up(step) {
            q.predict(Weights::Online, observations, &mut self.values)?;
        }
        Ok(&self.values)
    }

    /// As [`predict`](Self::predict), where each stream follows one of several candidates.
    pub fn predict_candidates(
        &mut self,
        q: &mut Ensemble,
        selection: &mut Selection,
        stats: &TaskStats,
        states: States,
        step: u64,
    ) -> Result<&[f64], UserError> {
        self.values.clear();
        self.novelty.clear();
        if self.is_warming_up(step) {
            return Ok(&self.values);
        }
        self.begin_trials(selection, stats);
        let (actions, objectives) = (self.probabilities.len(), selection.objectives.list.len());
        // A trial is of the weights that the policy would have.
        for (is_trial, weights) in [(false, Weights::Online), (true, Weights::Policy)] {
            let mut choices =
                self.choices.iter().filter(|choice| choice.is_trial() == is_trial).peekable();
            if choices.peek().is_none() {
                continue;
            }
            q.predict(weights, states.packed, &mut self.predicted)?;
            self.values.resize(self.predicted.len() / objectives, 0.0);
            let width = states.observations.len() * actions / self.values.len();
            for choice in choices {
                let observation = &states.observations[choice.row * width..][..width];
                let predicted = &self.predicted[choice.row * objectives * actions..];
                selection.acting_values(
                    choice,
                    observation,
                    predicted,
                    &mut self.values[choice.row * actions..][..actions],
                );
            }
            if let Some(novelty) =
                selection.objectives.position(Objective::Novelty).filter(|_| !is_trial)
            {
                self.novelty.extend(
                    self.predicted.chunks(actions).skip(novelty).step_by(objectives).flatten(),
                );
            }
        }
        Ok(&self.values)
    }

    fn begin_trials(&mut self, selection: &mut Selection, stats: &TaskStats) {
        for choice in self.choices.iter_mut().filter(|choice| choice.role == Role::Free) {
            if selection.begin(choice.stream, stats) {
                self.explorer.reset(choice.stream);
            }
            if selection.is_on_trial(choice.stream) {
                choice.role = Role::Trial;
            }
        }
    }

    /// Gives the requested streams their pending actions.
    #[inline]
    pub fn choose(
        &mut self,
        q: &mut Ensemble,
        packing: &Packing,
        model: Option<&CountModel>,
        states: States,
        step: u64,
    ) -> Result<(), UserError> {
        let is_warming_up = self.is_warming_up(step);
        let Self { rng, probabilities, values, novelty, counts, .. } = self;
        let sampling =
            Sampling { rng, probabilities, model, novelty: &[], is_warming_up, has_untried: false };
        let marks_exploring = self.cuts_from.is_some_and(|from| step >= from);
        let context = Context {
            q,
            packing,
            counts: counts.as_ref(),
            values,
            novelty,
            step,
            marks_exploring,
            sampling,
        };
        self.explorer.act(states, context, &mut self.choices)?;
        for choice in &self.choices {
            let stream = &mut self.streams[choice.stream];
            (stream.pending, stream.pending_probability) =
                (Some(choice.action), choice.probability);
        }
        Ok(())
    }

    /// Writes the index for each entry.
    #[inline]
    pub fn take_action(&mut self, stream: usize, indices: &mut [usize]) {
        self.write_pending(stream, indices);
        self.streams[stream].taken = self.streams[stream].pending.take();
    }

    /// The transition that ends in `next`, with `record` completed by its actions, and the
    /// stream's discounted return.
    #[inline]
    pub fn complete<'a>(
        &'a mut self,
        index: usize,
        record: Record,
        next: States<'a>,
        packing: &Packing,
        gamma: f64,
    ) -> (Transition<'a>, f64) {
        let stream = &mut self.streams[index];
        let action = stream.taken.take().expect("callers check `awaits_outcome`");
        stream.discounted_return = gamma * stream.discounted_return + record.reward;
        let observation = stream.observation.view();
        if let Some(counts) = &mut self.counts {
            counts.visit(packing.unpack(observation, &mut self.unpacked), action);
        }
        let record = Record {
            cell: self.rarity.as_mut().map_or(0, |rarity| rarity.visit(index, next.observations)),
            action: action as u16,
            next_action: stream.pending.unwrap_or(0) as u16,
            next_probability: stream.pending.map_or(1.0, |_| stream.pending_probability),
            ..record
        };
        let mask = (!stream.mask.is_empty()).then_some(&stream.mask[..]);
        let transition = Transition {
            observation,
            mask,
            record,
            levels: &stream.levels,
            next_observation: next.packed,
            next_mask: next.masks,
        };
        (transition, stream.discounted_return)
    }

    /// Moves a stream on to `next`, or with none ends its episode.
    #[inline]
    pub fn advance(&mut self, index: usize, next: Option<States>) {
        let stream = self.streams.of(index);
        stream.observation.clear();
        match next {
            Some(next) => stream.observation.push(next.packed),
            None => {
                (stream.taken, stream.pending, stream.discounted_return) = (None, None, 0.0);
                self.explorer.reset(index);
                self.rarity.iter_mut().for_each(|rarity| rarity.reset(index));
            }
        }
    }
}
