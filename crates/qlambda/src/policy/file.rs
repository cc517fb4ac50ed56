//! A policy as a safetensors file: its arrays as tensors, and the rest as one entry of JSON.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, Read},
    path::Path,
};

use safetensors::{SafeTensors, tensor::TensorView};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use xxhash_rust::xxh3::Xxh3;

use super::{Habit, KnownStates, Metadata, Policy};
use crate::{
    Error, FORMAT_VERSION, Result, UserError,
    base::{
        error::{ensure, invalid},
        layout::{LAST_POLICY_FILE, POLICY_FILE, require_known_format},
        state::{Array, State, join, misfit},
    },
    migration,
    parts::qfunction::Model,
};

/// The only key of the metadata, whose order would otherwise differ from one save to the next.
const METADATA_KEY: &str = "qlambda";

#[derive(Serialize, Deserialize)]
struct Header {
    format_version: u64,
    /// Covers `description` and every tensor.
    checksum: String,
    /// The state's specs and scalars.
    description: Value,
}

impl Policy {
    /// Reads the best evaluated policy of a run folder, or a policy file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::load_from(path.as_ref(), POLICY_FILE)
    }

    /// Reads the policy that a run folder had at its last save.
    pub fn load_last(run: impl AsRef<Path>) -> Result<Self> {
        ensure!(
            !run.as_ref().is_file(),
            "{} is one policy; the last one needs the run's folder",
            run.as_ref().display()
        );
        Self::load_from(run.as_ref(), LAST_POLICY_FILE)
    }

    fn load_from(path: &Path, file: &str) -> Result<Self> {
        ensure!(
            !path.is_dir() || path.join(file).exists(),
            "{} has no {file}; {}",
            path.display(),
            if crate::is_run(path) {
                "resuming the run writes it anew"
            } else {
                "name the folder of one run"
            }
        );
        let path = if path.is_dir() { path.join(file) } else { path.to_owned() };
        let bytes = read_if_safetensors(&path)
            .map_err(|error| invalid!("cannot read {}: {error}", path.display()))?;
        Self::from_bytes(&bytes).map_err(Error::within(&path))
    }

    /// Reads the contents of a policy file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let damaged =
            |error: UserError| invalid!("not a policy of qlambda, or a damaged one ({error})");
        let header = read_header(bytes).map_err(damaged)?;
        require_known_format(header.format_version)?;
        read_policy(header, bytes).map_err(damaged)
    }

    /// The contents of a policy file. The same policy always gives the same bytes.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut state = State::default();
        self.save("", &mut state);
        write_state(&state).expect("shapes match their data")
    }

    pub(crate) fn save<'a>(&'a self, name: &str, state: &mut State<'a>) {
        self.metadata.save(name, state);
        self.known.iter().for_each(|known| known.save(&join(name, "known"), state));
        self.habit.iter().for_each(|habit| habit.save(&join(name, "habit"), state));
        state.put_count(name, self.models.len());
        self.models
            .iter()
            .enumerate()
            .for_each(|(index, model)| model.save(&join(name, index), state));
    }

    pub(crate) fn read(name: &str, state: &mut State) -> Result<Self> {
        let (metadata, count) = (Metadata::read(name, state)?, state.take_count(name)?.max(1));
        let known = &join(name, "known");
        let known = state
            .has(known)
            .then(|| KnownStates::read(known, state, &metadata.spaces))
            .transpose()?;
        let habit = &join(name, "habit");
        let habit =
            state.has(habit).then(|| Habit::read(habit, state, &metadata.spaces)).transpose()?;
        let model = |index| {
            Model::read(
                &join(name, index),
                state,
                &metadata.spaces.observations,
                metadata.outputs(),
            )
        };
        let models: Vec<Model> = (0..count).map(model).collect::<Result<_>>()?;
        let mut memories = models.iter().filter_map(Model::memory);
        if memories.any(|memory| count > 1 || !memory.fits(&metadata.spaces)) {
            return Err(misfit(name));
        }
        Ok(Self { models, metadata, known: known.map(Into::into), habit })
    }
}

fn write_state(State { specs, scalars, arrays }: &State) -> Result<Vec<u8>, UserError> {
    let mut tensors = Vec::new();
    for (name, Array { dtype, shape, pages }) in arrays {
        tensors.push((name.clone(), TensorView::new(*dtype, shape.clone(), &pages[0])?));
    }
    let description = json!({"specs": specs, "scalars": scalars});
    let checksum = checksum(&description, tensors.clone());
    let header =
        serde_json::to_string(&Header { format_version: FORMAT_VERSION, checksum, description })?;
    Ok(safetensors::serialize(tensors, Some(HashMap::from([(METADATA_KEY.to_owned(), header)])))?)
}

/// Only the first bytes of any other file, however large it is.
fn read_if_safetensors(path: &Path) -> io::Result<Vec<u8>> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    (&mut file).take(9).read_to_end(&mut bytes)?;
    if bytes.get(8) == Some(&b'{') {
        file.read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

fn checksum(description: &Value, mut tensors: Vec<(String, TensorView)>) -> String {
    let mut hasher = Xxh3::new();
    hasher.update(description.to_string().as_bytes());
    tensors.sort_by(|a, b| a.0.cmp(&b.0));
    for (name, tensor) in tensors {
        hasher.update(format!("{name} {:?} {:?}", tensor.dtype(), tensor.shape()).as_bytes());
        hasher.update(tensor.data());
    }
    format!("{:016x}", hasher.digest())
}

fn read_header(bytes: &[u8]) -> Result<Header, UserError> {
    let (_, metadata) = SafeTensors::read_metadata(bytes)?;
    let entry = metadata.metadata().as_ref().and_then(|entries| entries.get(METADATA_KEY));
    Ok(serde_json::from_str(entry.ok_or("it has no description")?)?)
}

fn read_policy(header: Header, bytes: &[u8]) -> Result<Policy, UserError> {
    let Header { format_version, checksum: expected, mut description } = header;
    let tensors = SafeTensors::deserialize(bytes)?.tensors();
    if checksum(&description, tensors.clone()) != expected {
        return Err("its checksum does not match".into());
    }
    let mut state = if format_version < 2 {
        migration::upgrade_policy(description)?
    } else {
        let [specs, scalars] = ["specs", "scalars"]
            .map(|key| description.get_mut(key).map(Value::take).unwrap_or_default());
        State {
            specs: serde_json::from_value(specs)?,
            scalars: serde_json::from_value(scalars)?,
            ..State::default()
        }
    };
    for (name, tensor) in tensors {
        let (dtype, shape) = (tensor.dtype(), tensor.shape().to_vec());
        state.arrays.insert(name, Array { dtype, shape, pages: vec![tensor.data().into()] });
    }
    let policy = Policy::read("", &mut state)?;
    Ok(state.finish().map(|()| policy)?)
}
