//! A learning network as named state.

use super::{NetworkQ, Noise, Noisy, Trace};
use crate::{
    Result,
    base::state::{State, Stateful, join},
    parts::qfunction::parameters,
};

impl Stateful for NetworkQ {
    fn save<'a>(&'a self, name: &str, state: &mut State<'a>) {
        let (graph, key) = (self.online.network.graph(), |key: &str| join(name, key));
        self.online.save(&key("online"), state);
        self.rescaling.save(&key("rescaling"), state);
        parameters::put_optimizer(&self.optimizer, graph, &key("optimizer"), state);
        self.embedding_optimizer.save(&key("embedding_optimizer"), state);
        self.input_decay.save(&key("input_decay"), state);
        self.memory_decay.save(&key("memory_decay"), state);
        self.target.save(&key("target"), state);
        self.average.save(&key("average"), state);
        if let Some(Noisy { online, target, optimizer }) = &self.noisy {
            online.save(&key("noise.online"), state);
            target.save(&key("noise.target"), state);
            parameters::put_optimizer(optimizer, graph, &key("noise.optimizer"), state);
        }
        state.put_count(&key("traces"), self.traces.len());
        for (stream, trace) in self.traces.iter().enumerate() {
            if let Some(Trace { values, decay }) = trace {
                parameters::put(graph.to_arrays(values), &key(&format!("traces.{stream}")), state);
                decay.save(&key(&format!("traces.{stream}.decay")), state);
            }
        }
    }

    fn load(&mut self, name: &str, state: &mut State) -> Result<()> {
        let (graph, key) = (&self.online.network.graph().clone(), |key: &str| join(name, key));
        self.online.load(&key("online"), state)?;
        self.rescaling.load(&key("rescaling"), state)?;
        parameters::load_optimizer(&mut self.optimizer, graph, &key("optimizer"), state)?;
        self.embedding_optimizer.load(&key("embedding_optimizer"), state)?;
        self.input_decay.load(&key("input_decay"), state)?;
        self.memory_decay.load(&key("memory_decay"), state)?;
        self.target.load(&key("target"), state)?;
        self.average.load(&key("average"), state)?;
        if let Some(Noisy { online, target, optimizer }) = &mut self.noisy {
            online.load(&key("noise.online"), state)?;
            target.load(&key("noise.target"), state)?;
            parameters::load_optimizer(optimizer, graph, &key("noise.optimizer"), state)?;
        }
        self.for_each_noise(Noise::refresh);
        for stream in 0..state.take_count(&key("traces"))? {
            let name = key(&format!("traces.{stream}"));
            let decay: Option<f32> = state.read(&join(&name, "decay"))?;
            let trace = decay.map(|decay| {
                parameters::take(graph, &name, state).map(|values| Trace { values, decay })
            });
            self.traces.push(trace.transpose()?);
        }
        Ok(())
    }
}
