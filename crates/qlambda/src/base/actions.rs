//! From values and a mask to an action, or to the probability of each.

/// Which actions are allowed; `None` allows all.
pub(crate) type Mask<'a> = Option<&'a [bool]>;

/// What a state's values belong to. Within the engine, an action is an index for each entry, and only
/// a factored one has more than one entry.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ActionLayout {
    Flat,
    Factored,
    Candidates,
}

/// Factored actions and candidates are too many for targets to look at. A state then has two values: the
/// best action's, and at this index that of the one taken.
pub(crate) const TAKEN: usize = 1;

/// How far probabilities may sum from 1, as 0.333 three times does.
pub(crate) const SUM_TOLERANCE: f64 = 0.002 + 1e-12;

/// Says what is wrong with one state's action probabilities.
pub(crate) fn check_probabilities(probabilities: &[f64]) -> Result<(), String> {
    let total: f64 = probabilities.iter().sum();
    if probabilities.iter().all(|&p| p >= 0.0) && (total - 1.0).abs() <= SUM_TOLERANCE {
        return Ok(());
    }
    Err(format!(
        "probabilities must not be negative and must sum to 1, but they are {probabilities:?}"
    ))
}

#[inline(always)]
pub(crate) fn allows(mask: Mask, action: usize) -> bool {
    mask.is_none_or(|mask| mask[action])
}

/// Calls `work` with this count of actions. A small one is a constant there, since a loop over a few numbers
/// otherwise costs several times its arithmetic. The closure must be `#[inline(always)]`.
#[inline(always)]
pub(crate) fn unrolled<T>(actions: usize, work: impl FnOnce(usize) -> T) -> T {
    match actions {
        2 => work(2),
        3 => work(3),
        4 => work(4),
        _ => work(actions),
    }
}

/// The allowed action of the largest value, if there is just one. Which it is cannot be predicted, so
/// nothing branches on that.
#[inline(always)]
pub(crate) fn sole_best_action(values: &[f64], mask: Mask) -> Option<usize> {
    let (best, mut count, mut sum) = (best_value(values, mask), 0, 0);
    for (action, &value) in values.iter().enumerate() {
        let is_best = usize::from((value == best) & allows(mask, action));
        (count, sum) = (count + is_best, sum + is_best * action);
    }
    (count == 1).then_some(sum)
}

/// The largest value among allowed actions.
#[inline(always)]
pub(crate) fn best_value(values: &[f64], mask: Mask) -> f64 {
    let larger = |best: f64, value: f64| if value > best { value } else { best };
    if let (None, (groups @ [_, ..], rest)) = (mask, values.as_chunks::<8>()) {
        // Independent parts, so that no comparison waits for the last.
        let mut parts = [f64::NEG_INFINITY; 8];
        groups
            .iter()
            .for_each(|group| (0..8).for_each(|at| parts[at] = larger(parts[at], group[at])));
        return parts.iter().chain(rest).copied().fold(f64::NEG_INFINITY, larger);
    }
    let allowed = values.iter().enumerate().filter(|(action, _)| allows(mask, *action));
    allowed.fold(f64::NEG_INFINITY, |best, (_, &value)| larger(best, value))
}

/// The first allowed action of the largest value.
pub(crate) fn best_action(values: &[f64], mask: Mask) -> usize {
    if let Some(action) = sole_best_action(values, mask) {
        return action;
    }
    let best = best_value(values, mask);
    let mut allowed = (0..values.len()).filter(|&action| allows(mask, action));
    allowed.clone().find(|&action| values[action] == best).or_else(|| allowed.next()).unwrap_or(0)
}

/// Ties share the probability. If nothing is allowed, every probability is zero.
#[inline]
pub(crate) fn greedy(values: &[f64], mask: Mask, probabilities: &mut [f64]) {
    let best = best_value(values, mask);
    for (action, (probability, &value)) in probabilities.iter_mut().zip(values).enumerate() {
        *probability = f64::from((value == best) & allows(mask, action));
    }
    normalize(probabilities);
}

pub(crate) fn uniform(mask: Mask, probabilities: &mut [f64]) {
    probabilities.fill(0.0);
    mix_uniform(1.0, mask, probabilities);
}

/// Gives this `share` of the probability to all allowed actions alike: the ε of ε-greedy.
pub(crate) fn mix_uniform(share: f64, mask: Mask, probabilities: &mut [f64]) {
    let allowed = mask.map_or(probabilities.len(), |mask| mask.iter().filter(|&&is| is).count());
    let each = share / allowed as f64;
    for (_, probability) in probabilities.iter_mut().enumerate().filter(|(a, _)| allows(mask, *a)) {
        *probability = (1.0 - share) * *probability + each;
    }
}

pub(crate) fn softmax(values: &[f64], mask: Mask, temperature: f64, probabilities: &mut [f64]) {
    let best = best_value(values, mask);
    for (action, (probability, value)) in probabilities.iter_mut().zip(values).enumerate() {
        *probability =
            if allows(mask, action) { libm::exp((value - best) / temperature) } else { 0.0 };
    }
    normalize(probabilities);
}

pub(crate) fn normalize(weights: &mut [f64]) {
    let total: f64 = weights.iter().sum();
    if total != 1.0 && total > 0.0 {
        weights.iter_mut().for_each(|weight| *weight /= total);
    }
}
