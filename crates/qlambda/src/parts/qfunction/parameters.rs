//! A network's parameters, or anything shaped like them, as named arrays in PyTorch's layout.

use qlambda_nn::{Graph, NamedArray, Network, Optimizer, OptimizerState, ParameterBuffer};

use crate::{
    Result,
    base::{
        error::invalid,
        state::{Part, State, Stateful, join},
    },
};

pub(super) fn put(arrays: Vec<NamedArray>, name: &str, state: &mut State) {
    arrays
        .into_iter()
        .for_each(|array| state.put(&join(name, array.name), &array.shape, array.values));
}

fn take_arrays(graph: &Graph, name: &str, state: &mut State) -> Result<Vec<NamedArray>> {
    let take = |array: NamedArray| {
        Ok(NamedArray { values: state.take(&join(name, &array.name), &array.shape)?, ..array })
    };
    graph.empty_arrays().into_iter().map(take).collect()
}

pub(super) fn take(graph: &Graph, name: &str, state: &mut State) -> Result<ParameterBuffer> {
    graph
        .buffer_from_arrays(&take_arrays(graph, name, state)?)
        .map_err(|error| invalid!("`{name}`: {error}"))
}

pub(super) fn take_network(graph: &Graph, name: &str, state: &mut State) -> Result<Network> {
    Network::from_arrays(graph, &take_arrays(graph, name, state)?)
        .map_err(|error| invalid!("`{name}`: {error}"))
}

const MOMENTS: [&str; 2] = ["first_moments", "second_moments"];

pub(super) fn put_optimizer(optimizer: &Optimizer, graph: &Graph, name: &str, state: &mut State) {
    let OptimizerState { first_moments, second_moments, decay_powers } = optimizer.state(graph);
    for (key, moments) in MOMENTS.into_iter().zip([first_moments, second_moments]) {
        put(moments, &join(name, key), state);
    }
    state.put(&join(name, "decay_powers"), &[2], decay_powers.to_vec());
}

pub(super) fn load_optimizer(
    optimizer: &mut Optimizer,
    graph: &Graph,
    name: &str,
    state: &mut State,
) -> Result<()> {
    let [first, second] = MOMENTS.map(|key| join(name, key)).map(|name| match state.has(&name) {
        true => take_arrays(graph, &name, state),
        false => Ok(Vec::new()),
    });
    let powers = state.take(&join(name, "decay_powers"), &[2])?;
    let saved = OptimizerState {
        first_moments: first?,
        second_moments: second?,
        decay_powers: [powers[0], powers[1]],
    };
    optimizer.load_state(graph, &saved).map_err(|error| invalid!("`{name}`: {error}"))
}

impl Stateful for Network {
    fn save(&self, name: &str, state: &mut State) {
        put(self.to_arrays(), name, state);
    }

    fn load(&mut self, name: &str, state: &mut State) -> Result<()> {
        *self = take_network(self.graph(), name, state)?;
        Ok(())
    }
}

impl Part for Network {}
