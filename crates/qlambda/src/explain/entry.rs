//! The rules for one entry of an action, which may be a formula of a feature.

use super::{
    Condition, DecisionRule,
    column::{Column, Unit},
    conditions::{conditions, joined},
    tree::{Classes, Leaf},
};

/// This many sums and differences of an action and a feature are tried as what a rule holds constant.
const MAX_FORMULAS: usize = 2;

/// The action is a constant, plus or less the feature with this index.
#[derive(Clone, Copy)]
struct Formula {
    feature: usize,
    sign: f64,
}

/// One entry of the actions, with the ways to class them: as they are, and then by each of `formulas`.
pub(super) struct Entry<'a> {
    features: &'a [Column],
    actions: &'a Column,
    amounts: Vec<f64>,
    formulas: Vec<Formula>,
    pub ways: Vec<Classes>,
}

impl<'a> Entry<'a> {
    pub fn new(features: &'a [Column], actions: &'a Column) -> Self {
        let (states, plain) = (
            actions.values.len() as u32,
            Classes::new(actions.values.iter().map(|value| value.to_bits())),
        );
        let mut entry = Self {
            features,
            actions,
            amounts: actions.amounts().unwrap_or_default(),
            formulas: Vec::new(),
            ways: Vec::new(),
        };
        // A formula must do better than a constant where the commonest action is not taken.
        let commonest = plain.commonest(&Vec::from_iter(0..states)).1;
        let others = Vec::from_iter(
            (0..states).filter(|&state| !plain.are_alike(state as usize, commonest)),
        );
        let mut found = Vec::new();
        for (feature, column) in features.iter().enumerate().filter(|_| !entry.amounts.is_empty()) {
            for sign in
                [-1.0, 1.0].into_iter().filter(|_| column.unit == Unit::Number && column.is_whole())
            {
                let (formula, states) = (Formula { feature, sign }, 0..states as usize);
                // A missing number fits no formula.
                let key = |state| {
                    Some(entry.constant(formula, state))
                        .filter(|sum| sum.is_finite())
                        .map(f64::to_bits)
                        .ok_or(state)
                };
                let classes = Classes::new(states.map(key));
                found.push((classes.commonest(&others).0, formula, classes));
            }
        }
        found.retain(|(hits, ..)| *hits > plain.commonest(&others).0);
        found.sort_by_key(|(hits, ..)| std::cmp::Reverse(*hits));
        entry.ways.push(plain);
        for (_, formula, classes) in found.into_iter().take(MAX_FORMULAS) {
            entry.formulas.push(formula);
            entry.ways.push(classes);
        }
        entry
    }

    fn constant(&self, Formula { feature, sign }: Formula, state: usize) -> f64 {
        self.amounts[state] - sign * self.features[feature].values[state] + 0.0
    }

    /// A feature also matters by what a formula with it explains before any question is asked.
    pub fn credit_formula(&self, gains: &mut [f64]) {
        let all = Vec::from_iter(0..self.actions.values.len() as u32);
        if let Some(formula) = self.formulas.first() {
            gains[formula.feature] +=
                (self.ways[0].impurity(&all) - self.ways[1].impurity(&all)).max(0.0);
        }
    }

    /// A leaf's action, and anything that is worth adding in words.
    fn action(&self, leaf: &Leaf) -> (String, String) {
        let Some(&formula) = leaf.way.checked_sub(1).map(|at| &self.formulas[at]) else {
            return (self.actions.show(self.actions.values[leaf.example]), String::new());
        };
        let (name, constant) =
            (&self.features[formula.feature].name, self.constant(formula, leaf.example));
        match constant {
            _ if formula.sign < 0.0 => {
                (format!("{constant} - {name}"), format!(", to bring {name} up to {constant}"))
            }
            0.0 => (name.clone(), String::new()),
            _ => (
                format!("{name} {} {}", if constant < 0.0 { '-' } else { '+' }, constant.abs()),
                String::new(),
            ),
        }
    }

    /// The constant action with most leaves and states becomes the last rule.
    pub fn rules(&self, leaves: &[&Leaf]) -> Vec<DecisionRule> {
        let alike = |leaf: &Leaf| {
            Vec::from_iter(
                leaves.iter().copied().filter(|other| self.action(other) == self.action(leaf)),
            )
        };
        let states = |leaves: &[&Leaf]| leaves.iter().map(|leaf| leaf.states.len()).sum::<usize>();
        let rest = leaves
            .iter()
            .map(|leaf| alike(leaf))
            .max_by_key(|all| {
                (all[0].way == 0, all.len() * self.actions.values.len() + 4 * states(all))
            })
            .unwrap_or_default();
        let rule = |leaves: &[&Leaf], conditions: Vec<Condition>, opening: String| {
            let ((action, remark), entry) = (self.action(leaves[0]), self.actions.name.clone());
            DecisionRule {
                text: format!("{opening}: {entry} = {action}{remark}"),
                share: states(leaves) as f64 / self.actions.values.len() as f64,
                agreement: leaves.iter().map(|leaf| leaf.hits).sum::<usize>() as f64
                    / states(leaves) as f64,
                conditions,
                entry,
                action,
            }
        };
        let mut rules = Vec::new();
        for &leaf in leaves.iter().filter(|leaf| self.action(leaf) != self.action(rest[0])) {
            let conditions = conditions(leaf, self.features);
            let opening = format!("if {}", joined(&conditions));
            rules.push(rule(&[leaf], conditions, opening));
        }
        rules.push(rule(
            &rest,
            Vec::new(),
            if rules.is_empty() { "always" } else { "otherwise" }.into(),
        ));
        rules
    }
}
