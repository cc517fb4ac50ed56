//! The graph of a model: where one can stay for ever, and how to get somewhere.

use petgraph::{algo::kosaraju_scc, graph::DiGraph};

use super::{NO_CHOICE, backup::expected};
use crate::Mdp;

/// The largest sets of states within which one can reach every state and stay for ever.
pub(super) struct EndComponents {
    /// The first state of each state's set; itself if it is in none.
    pub leader: Vec<u32>,
    /// Whether each choice is allowed and stays in its set.
    pub is_inner: Vec<bool>,
}

impl EndComponents {
    pub fn of(mdp: &Mdp, allowed: impl Fn(usize) -> bool) -> Self {
        let stays = |choice| allowed(choice) && mdp.next_states(choice).all(|next| next.is_some());
        let mut sets = Self {
            leader: (0..mdp.states() as u32).collect(),
            is_inner: (0..mdp.choice_action.len()).map(stays).collect(),
        };
        if !sets.is_inner.contains(&true) {
            return sets;
        }
        let mut arrivals = None;
        loop {
            sets.find_leaders(mdp);
            let leaves = |&(state, choice): &(usize, usize)| {
                mdp.next_states(choice)
                    .flatten()
                    .any(|next| sets.leader[next] != sets.leader[state])
            };
            let mut dropped: Vec<_> = choices_of(mdp)
                .filter(|&(_, choice)| sets.is_inner[choice])
                .filter(leaves)
                .collect();
            if dropped.is_empty() {
                return sets;
            }
            let arrivals = arrivals
                .get_or_insert_with(|| Arrivals::of(mdp, |_, choice| sets.is_inner[choice]));
            // Following each loss through now saves a round for every state of a long corridor.
            while let Some((state, choice)) = dropped.pop() {
                if std::mem::take(&mut sets.is_inner[choice]) && !sets.holds(mdp, state) {
                    dropped.extend(arrivals.at(state));
                }
            }
        }
    }

    pub fn holds(&self, mdp: &Mdp, state: usize) -> bool {
        self.is_inner[mdp.choices(state)].contains(&true)
    }

    /// The model with each set as its leader, whose first choice is to `stop`. With it come the
    /// state and choice behind each new choice. A choice with no `reward` is left out.
    pub fn merge(
        &self,
        mdp: &Mdp,
        reward: impl Fn(usize, usize) -> Option<f64>,
        stop: impl Fn(usize) -> f64,
    ) -> (Mdp, Vec<(u32, u32)>) {
        let mut members: Vec<usize> = (0..mdp.states()).collect();
        members.sort_by_key(|&state| self.leader[state]);
        let mut groups = members.chunk_by(|&a, &b| self.leader[a] == self.leader[b]).peekable();
        let (mut merged, mut origins, mut outcomes) =
            (mdp.without_choices(), Vec::new(), Vec::new());
        let moved = |next: u32| self.leader.get(next as usize).copied().unwrap_or(next);
        for leader in 0..mdp.states() {
            let group = groups.next_if(|group| group[0] == leader).unwrap_or_default();
            if let Some(inner) =
                mdp.choices(leader).find(|&choice| self.is_inner[choice] && !group.is_empty())
            {
                outcomes.push(((mdp.states() + leader) as u32, 1.0));
                merged.push_choice(0, stop(leader), &mut outcomes);
                origins.push((leader as u32, inner as u32));
            }
            for &state in group {
                for choice in mdp.choices(state).filter(|&choice| !self.is_inner[choice]) {
                    let Some(reward) = reward(state, choice) else { continue };
                    outcomes.extend(mdp.moves(choice).map(|(next, chance)| (moved(next), chance)));
                    merged.push_choice(0, reward, &mut outcomes);
                    origins.push((state as u32, choice as u32));
                }
            }
            merged.close_state();
        }
        (merged, origins)
    }

    fn find_leaders(&mut self, mdp: &Mdp) {
        let mut graph = DiGraph::<(), ()>::new();
        (0..mdp.states()).for_each(|_| _ = graph.add_node(()));
        for (state, choice) in choices_of(mdp).filter(|&(_, choice)| self.is_inner[choice]) {
            graph.extend_with_edges(
                mdp.next_states(choice).flatten().map(|next| (state as u32, next as u32)),
            );
        }
        for members in kosaraju_scc(&graph) {
            let leader = members.iter().map(|node| node.index() as u32).min().unwrap_or(0);
            members.iter().for_each(|node| self.leader[node.index()] = leader);
        }
    }
}

fn choices_of(mdp: &Mdp) -> impl Iterator<Item = (usize, usize)> + Clone {
    (0..mdp.states()).flat_map(|state| mdp.choices(state).map(move |choice| (state, choice)))
}

/// For each state, the choices that can lead to it.
struct Arrivals {
    first: Vec<u32>,
    /// A state and one of its choices.
    origins: Vec<(u32, u32)>,
}

impl Arrivals {
    fn of(mdp: &Mdp, counts: impl Fn(usize, usize) -> bool + Copy) -> Self {
        let moves = choices_of(mdp).filter(move |&(state, choice)| counts(state, choice));
        let moves = moves.flat_map(|(state, choice)| {
            mdp.next_states(choice).flatten().map(move |next| (state, choice, next))
        });
        let mut first = vec![0; mdp.states() + 1];
        moves.clone().for_each(|(.., next)| first[next] += 1);
        (0..mdp.states()).for_each(|state| first[state + 1] += first[state]);
        let mut origins = vec![(0, 0); first[mdp.states()] as usize];
        for (state, choice, next) in moves {
            first[next] -= 1;
            origins[first[next] as usize] = (state as u32, choice as u32);
        }
        Self { first, origins }
    }

    fn at(&self, state: usize) -> impl Iterator<Item = (usize, usize)> {
        let origins = &self.origins[self.first[state] as usize..self.first[state + 1] as usize];
        origins.iter().map(|&(state, choice)| (state as usize, choice as usize))
    }
}

/// Gives each state that has no choice in `policy` one that may bring it nearer to a state that
/// has, using only choices that are `allowed`.
pub(super) fn attract(
    mdp: &Mdp,
    policy: &mut [u32],
    allowed: impl Fn(usize, usize) -> bool + Copy,
) {
    let arrivals = Arrivals::of(mdp, allowed);
    let mut queue: std::collections::VecDeque<usize> =
        (0..mdp.states()).filter(|&state| policy[state] != NO_CHOICE).collect();
    while let Some(reached) = queue.pop_front() {
        for (state, choice) in arrivals.at(reached) {
            if policy[state] == NO_CHOICE {
                policy[state] = choice as u32;
                queue.push_back(state);
            }
        }
    }
}

/// A policy that surely comes to a choice that `arrives`, and takes the steps that bring it
/// nearest on average. The error is a state from which none can be reached.
pub(super) fn head_for(mdp: &Mdp, arrives: impl Fn(usize) -> bool) -> Result<Vec<u32>, usize> {
    let (states, arrivals) = (mdp.states(), Arrivals::of(mdp, |_, _| true));
    let mut order: Vec<usize> =
        (0..states).filter(|&state| mdp.choices(state).any(&arrives)).collect();
    let mut distances = vec![0.0; 2 * states];
    order.iter().for_each(|&state| distances[state] = 1.0);
    let mut done = 0;
    while let Some(&reached) = order.get(done) {
        for (state, _) in arrivals.at(reached) {
            if distances[state] == 0.0 {
                distances[state] = distances[reached] + 1.0;
                order.push(state);
            }
        }
        done += 1;
    }
    let choose = |state: usize| {
        let is_nearer = |next: usize| distances[next] < distances[state];
        let leads =
            |&choice: &usize| arrives(choice) || mdp.next_states(choice).flatten().any(is_nearer);
        let ranked = mdp
            .choices(state)
            .filter(leads)
            .map(|choice| (expected(mdp, choice, &distances), choice));
        match ranked.min_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((_, choice)) => Ok(choice as u32),
            None if mdp.choices(state).is_empty() => Ok(NO_CHOICE),
            None => Err(state),
        }
    };
    (0..states).map(choose).collect()
}

/// The states from which `allowed` choices lead neither to an ending nor to a state that `stops`.
pub(super) fn trapped(
    mdp: &Mdp,
    allowed: impl Fn(usize, usize) -> bool + Copy,
    stops: impl Fn(usize) -> bool,
) -> Vec<usize> {
    let ends = |state| {
        stops(state)
            || mdp.choices(state).any(|choice| {
                allowed(state, choice) && mdp.next_states(choice).any(|next| next.is_none())
            })
    };
    let mut way_out: Vec<u32> =
        (0..mdp.states()).map(|state| if ends(state) { 0 } else { NO_CHOICE }).collect();
    attract(mdp, &mut way_out, allowed);
    (0..mdp.states()).filter(|&state| way_out[state] == NO_CHOICE).collect()
}
