//! A policy as a safetensors file: weights as tensors, and the rest as one entry of JSON.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, Read},
    path::Path,
};

use bytemuck::{NoUninit, Pod};
use qlambda_nn::{Architecture, LayerValues, Network};
use safetensors::{Dtype, SafeTensors, tensor::TensorView};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use super::{Facts, KnownMasks, Policy, Support};
use crate::{
    Result, UserError,
    approximator::{LinearModel, Model, NetworkModel, Surroundings},
    error::{ensure, invalid},
    run::{FORMAT_VERSION, LAST_POLICY_FILE, POLICY_FILE, require_known_format},
};

/// The only key of the metadata, whose order would otherwise differ from one save to the next.
const METADATA_KEY: &str = "qlambda";

#[derive(Serialize, Deserialize)]
struct Header {
    format_version: u64,
    /// Covers `description` and every tensor.
    checksum: String,
    description: serde_json::Value,
}

#[derive(Serialize, Deserialize)]
struct Description {
    facts: Facts,
    models: Vec<Outline>,
    support: Option<Support<Outline>>,
}

/// A model without its weights.
#[derive(Serialize, Deserialize)]
enum Outline {
    Linear(LinearModel),
    Network { surroundings: Box<Surroundings>, network: Architecture, prior: Option<Architecture> },
}

struct Tensor {
    name: String,
    dtype: Dtype,
    shape: Vec<usize>,
    bytes: Vec<u8>,
}

impl Tensor {
    fn new<T: NoUninit>(name: String, dtype: Dtype, shape: &[usize], values: &[T]) -> Self {
        Self { name, dtype, shape: shape.to_vec(), bytes: bytemuck::cast_slice(values).to_vec() }
    }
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
        Self::from_bytes(&bytes).map_err(|error| invalid!("{}: {error}", path.display()))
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
        let mut tensors = Vec::new();
        let models = self
            .models
            .iter()
            .enumerate()
            .map(|(index, model)| split(&index.to_string(), model, &mut tensors))
            .collect();
        let support = self
            .support
            .as_ref()
            .map(|support| support.with_model(split("support", &support.model, &mut tensors)));
        if self.known_masks.is_known() {
            let shape =
                [self.known_masks.0.len() / self.spaces().actions.n, self.spaces().actions.n];
            tensors.push(Tensor::new("masks".into(), Dtype::BOOL, &shape, &self.known_masks.0));
        }
        let write = |description: Description| -> Result<Vec<u8>, UserError> {
            // Going through text gives each `f32` the spelling that reading will see.
            let description = serde_json::from_str(&serde_json::to_string(&description)?)?;
            let views = tensors.iter().map(|t| {
                Ok((t.name.clone(), TensorView::new(t.dtype, t.shape.clone(), &t.bytes)?))
            });
            let views: Vec<_> = views.collect::<Result<_, UserError>>()?;
            let header = Header {
                format_version: FORMAT_VERSION,
                checksum: checksum(&description, views.clone()),
                description,
            };
            let metadata =
                HashMap::from([(METADATA_KEY.to_owned(), serde_json::to_string(&header)?)]);
            Ok(safetensors::serialize(views, Some(metadata))?)
        };
        write(Description { facts: self.facts.clone(), models, support })
            .expect("shapes match their data")
    }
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

fn checksum(description: &serde_json::Value, mut tensors: Vec<(String, TensorView)>) -> String {
    let mut hasher = Xxh3::new();
    hasher.update(description.to_string().as_bytes());
    tensors.sort_by(|a, b| a.0.cmp(&b.0));
    for (name, tensor) in tensors {
        hasher.update(format!("{name} {:?} {:?}", tensor.dtype(), tensor.shape()).as_bytes());
        hasher.update(tensor.data());
    }
    format!("{:016x}", hasher.digest())
}

fn split(index: &str, model: &Model, tensors: &mut Vec<Tensor>) -> Outline {
    match model {
        Model::Linear(linear) => {
            let shape = [linear.encoder.count(), linear.outputs];
            tensors.push(Tensor::new(
                format!("{index}.weight"),
                Dtype::F64,
                &shape,
                &linear.weights,
            ));
            Outline::Linear(LinearModel {
                encoder: linear.encoder.clone(),
                weights: Vec::new(),
                ..*linear
            })
        }
        Model::Network(model) => {
            let NetworkModel { surroundings, network, prior } = &**model;
            let prior = prior
                .as_ref()
                .map(|prior| split_network(&format!("{index}.prior"), prior, tensors));
            Outline::Network {
                surroundings: Box::new(surroundings.clone()),
                network: split_network(index, network, tensors),
                prior,
            }
        }
    }
}

fn split_network(name: &str, network: &Network, tensors: &mut Vec<Tensor>) -> Architecture {
    let sizes = network.architecture().layer_sizes().into_iter().flatten();
    let layers = network.to_layers(network.parameters()).into_iter().zip(sizes);
    for (layer, (LayerValues { weights, biases }, size)) in layers.enumerate() {
        let shape = size.weight_shape();
        tensors.push(Tensor::new(format!("{name}.{layer}.weight"), Dtype::F32, &shape, &weights));
        tensors.push(Tensor::new(format!("{name}.{layer}.bias"), Dtype::F32, &shape[..1], &biases));
    }
    network.architecture().clone()
}

fn read_header(bytes: &[u8]) -> Result<Header, UserError> {
    let (_, metadata) = SafeTensors::read_metadata(bytes)?;
    let entry = metadata.metadata().as_ref().and_then(|entries| entries.get(METADATA_KEY));
    Ok(serde_json::from_str(entry.ok_or("it has no description")?)?)
}

fn read_policy(header: Header, bytes: &[u8]) -> Result<Policy, UserError> {
    let tensors = SafeTensors::deserialize(bytes)?;
    if checksum(&header.description, tensors.tensors()) != header.checksum {
        return Err("its checksum does not match".into());
    }
    let Description { facts, models, support } = serde_json::from_value(header.description)?;
    facts.spaces.validate()?;
    let models = models
        .into_iter()
        .enumerate()
        .map(|(index, outline)| join(&index.to_string(), outline, &tensors));
    let support = support.map(|Support { model, threshold, untaken_share }| {
        join("support", model, &tensors).map(|model| Support { model, threshold, untaken_share })
    });
    let masks = tensors
        .tensor("masks")
        .map_or(Vec::new(), |masks| masks.data().iter().map(|&byte| byte != 0).collect());
    Ok(Policy {
        facts,
        models: models.collect::<Result<_, _>>()?,
        support: support.transpose()?,
        known_masks: KnownMasks(masks),
    })
}

fn read<T: Pod>(tensors: &SafeTensors, name: String) -> Result<Vec<T>, UserError> {
    Ok(tensors
        .tensor(&name)?
        .data()
        .chunks_exact(size_of::<T>())
        .map(bytemuck::pod_read_unaligned)
        .collect())
}

fn join(index: &str, outline: Outline, tensors: &SafeTensors) -> Result<Model, UserError> {
    Ok(match outline {
        Outline::Linear(linear) => Model::Linear(LinearModel {
            weights: read(tensors, format!("{index}.weight"))?,
            ..linear
        }),
        Outline::Network { surroundings, network, prior } => {
            let prior = prior
                .map(|prior| join_network(&format!("{index}.prior"), prior, tensors))
                .transpose()?;
            Model::Network(Box::new(NetworkModel {
                surroundings: *surroundings,
                network: join_network(index, network, tensors)?,
                prior,
            }))
        }
    })
}

fn join_network(
    name: &str,
    architecture: Architecture,
    tensors: &SafeTensors,
) -> Result<Network, UserError> {
    let layer = |layer| -> Result<_, UserError> {
        let weights = read(tensors, format!("{name}.{layer}.weight"))?;
        Ok(LayerValues { weights, biases: read(tensors, format!("{name}.{layer}.bias"))? })
    };
    let count = architecture.layer_sizes().map_or(0, |sizes| sizes.len());
    let values: Vec<_> = (0..count).map(layer).collect::<Result<_, _>>()?;
    Ok(Network::from_layers(&architecture, &values).ok_or("its layers do not fit together")?)
}
