//! Collects copies and dispatches in their order, and hands them to the GPU all at once.
//!
//! At small batches the cost of a GPU is in talking to it. So everything that a submission sends
//! travels in one write, bind groups are kept, and one wait fetches all results.

use std::{
    collections::HashMap,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, OnceLock},
};

use bytemuck::Pod;
use wgpu::{BindGroup, Buffer, BufferUsages};

use crate::kernels::{self, ARGUMENT_BYTES, Kernel, READ, WRITTEN};

/// As in the kernels.
const GROUPS_IN_ROW: usize = 32_768;
const COUNT_PERIOD: u64 = 65_536;
/// More than this is submitted before it is asked for, which bounds the memory that it takes.
const SENT_BYTES: usize = 1 << 25;
/// Buffers for results up to this size are kept for the next of their size.
const KEPT_RESULT_BYTES: u64 = 1 << 22;
const KEPT_RESULTS: usize = 128;

/// Floats on the GPU.
#[derive(Clone)]
pub struct Array {
    buffer: Buffer,
    pub floats: usize,
}

/// A result that has been asked for.
pub struct Ticket {
    floats: usize,
    result: OnceLock<Vec<f32>>,
}

/// The arrays of a dispatch, by their bindings.
pub struct Bound<'a> {
    pub read: [Option<&'a Array>; READ],
    pub written: [Option<&'a Array>; WRITTEN],
}

enum Command {
    Copy { from: Option<Buffer>, offset: usize, to: Buffer, bytes: usize },
    Dispatch { kernel: Kernel, buffers: [Buffer; READ + WRITTEN], offset: usize, groups: usize },
}

pub struct Recorder {
    device: wgpu::Device,
    queue: wgpu::Queue,
    failure: Arc<OnceLock<String>>,
    bindings: wgpu::BindGroupLayout,
    pipelines: Vec<wgpu::ComputePipeline>,
    bind_groups: HashMap<[Buffer; READ + WRITTEN], BindGroup>,
    /// One for each binding, for kernels that do not use it. The first that is written holds the
    /// count of submissions.
    placeholders: Vec<Array>,
    /// Room for a kernel's small inputs or results, between one command and the next.
    scratch: Option<Array>,
    commands: Vec<Command>,
    /// The data of all uploads and the arguments of all dispatches, and where they go.
    sent: Vec<u8>,
    inbox: Option<Buffer>,
    awaited: Vec<(Buffer, Arc<Ticket>)>,
    spare: Vec<Buffer>,
    /// The GPU's count of submissions, and what it should be.
    expected: Option<(Arc<Ticket>, f32)>,
    /// Submissions and waits.
    pub counts: [u64; 2],
}

impl Recorder {
    pub fn new(device: wgpu::Device, queue: wgpu::Queue) -> Self {
        let failure = Arc::new(OnceLock::new());
        let (on_error, on_loss) = (failure.clone(), failure.clone());
        device.on_uncaptured_error(Arc::new(move |error| {
            on_error.get_or_init(|| match error {
                wgpu::Error::OutOfMemory { .. } => "it is out of memory".into(),
                error => error.to_string().split_whitespace().collect::<Vec<_>>().join(" "),
            });
        }));
        device.set_device_lost_callback(move |_, why| {
            on_loss.get_or_init(|| format!("it was lost: {why}"));
        });
        let (bindings, pipelines) = kernels::compile(&device);
        let mut recorder = Self {
            device,
            queue,
            failure,
            bindings,
            pipelines,
            bind_groups: HashMap::new(),
            placeholders: Vec::new(),
            scratch: None,
            commands: Vec::new(),
            sent: Vec::new(),
            inbox: None,
            awaited: Vec::new(),
            spare: Vec::new(),
            expected: None,
            counts: [0; 2],
        };
        recorder.placeholders = (0..READ + WRITTEN).map(|_| recorder.array(1)).collect();
        recorder
    }

    pub fn failure(&self) -> Option<String> {
        self.failure.get().cloned()
    }

    pub fn fail(&self, cause: impl FnOnce() -> String) {
        self.failure.get_or_init(cause);
    }

    pub fn close(&mut self) {
        self.device.destroy();
    }

    fn buffer(&self, bytes: usize, usage: BufferUsages) -> Buffer {
        let (size, usage) = (bytes as u64, usage | BufferUsages::COPY_DST);
        self.device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size,
            usage,
            mapped_at_creation: false,
        })
    }

    pub fn largest_array(&self) -> usize {
        let limits = self.device.limits();
        let bytes = limits.max_storage_buffer_binding_size.min(limits.max_buffer_size);
        bytes.min(u32::MAX.into()) as usize / 4
    }

    /// New zeros.
    pub fn array(&mut self, floats: usize) -> Array {
        let mut bytes = floats.max(1).saturating_mul(4);
        if floats > self.largest_array() {
            let [asked, most] = [floats, self.largest_array()].map(|floats| floats >> 18);
            self.fail(|| {
                format!("its memory holds arrays of at most {most} MiB, and one needs {asked} MiB")
            });
            bytes = 4;
        }
        // They would keep the arrays that this one replaces alive.
        self.bind_groups.clear();
        Array { buffer: self.buffer(bytes, BufferUsages::STORAGE | BufferUsages::COPY_SRC), floats }
    }

    /// Replaces `array` by zeros if it has fewer than `floats`.
    pub fn make_room(&mut self, array: &mut Array, floats: usize) {
        if array.floats < floats {
            *array = self.array(floats);
        }
    }

    /// Makes `bytes` the start of `array`, which grows if it must.
    pub fn replace(&mut self, array: &mut Array, bytes: &[u8]) {
        self.make_room(array, bytes.len().div_ceil(4));
        self.upload(array, bytes);
    }

    pub fn scratch(&mut self, floats: usize) -> Array {
        let kept = self.scratch.take().filter(|array| array.floats >= floats);
        let array = kept.unwrap_or_else(|| self.array(floats));
        self.scratch.insert(array).clone()
    }

    /// Adds to what is sent, and says where it begins.
    fn send(&mut self, bytes: &[u8]) -> usize {
        if self.sent.len() + bytes.len() > SENT_BYTES {
            self.submit();
        }
        let offset = self.sent.len();
        self.sent.extend_from_slice(bytes);
        self.sent.resize(self.sent.len().next_multiple_of(ARGUMENT_BYTES), 0);
        offset
    }

    pub fn upload(&mut self, to: &Array, bytes: &[u8]) {
        let (offset, bytes) = (self.send(bytes), bytes.len().next_multiple_of(4));
        self.commands.push(Command::Copy { from: None, offset, to: to.buffer.clone(), bytes });
    }

    pub fn copy(&mut self, from: &Array, to: &Array) {
        let (bytes, from, to) = (4 * from.floats, Some(from.buffer.clone()), to.buffer.clone());
        self.commands.push(Command::Copy { from, offset: 0, to, bytes });
    }

    pub fn download(&mut self, from: &Array, floats: usize) -> Arc<Ticket> {
        let (bytes, ticket) = (4 * floats, Arc::new(Ticket { floats, result: OnceLock::new() }));
        let to = match self.spare.iter().position(|spare| spare.size() == bytes as u64) {
            _ if floats == 0 || self.failure.get().is_some() => return ticket,
            Some(index) => self.spare.swap_remove(index),
            None => self.buffer(bytes, BufferUsages::MAP_READ),
        };
        self.awaited.push((to.clone(), ticket.clone()));
        self.commands.push(Command::Copy { from: Some(from.buffer.clone()), offset: 0, to, bytes });
        ticket
    }

    pub fn dispatch(&mut self, kernel: Kernel, arguments: &impl Pod, bound: Bound, groups: usize) {
        let buffers = std::array::from_fn(|binding| {
            let array =
                if binding < READ { bound.read[binding] } else { bound.written[binding - READ] };
            array.unwrap_or(&self.placeholders[binding]).buffer.clone()
        });
        let offset = self.send(bytemuck::bytes_of(arguments));
        self.commands.push(Command::Dispatch { kernel, buffers, offset, groups });
    }

    pub fn submit(&mut self) {
        if !self.commands.is_empty() && self.failure.get().is_none() {
            self.count_submission();
            let inbox = self.fill_inbox();
            let commands = self.encode(&inbox);
            self.queue.submit([commands]);
        }
        self.commands.clear();
        self.sent.clear();
    }

    /// Metal reports no fault of a submission, and its results would then be stale numbers. So each
    /// ends by counting itself on the GPU, and the next wait compares that count with the host's.
    fn count_submission(&mut self) {
        let buffers = std::array::from_fn(|binding| self.placeholders[binding].buffer.clone());
        // The kernel reads no arguments, but they are bound all the same.
        self.sent.resize(self.sent.len().max(ARGUMENT_BYTES), 0);
        self.commands.push(Command::Dispatch {
            kernel: Kernel::Count,
            buffers,
            offset: 0,
            groups: 1,
        });
        self.counts[0] += 1;
        if !self.awaited.is_empty() {
            let count = self.download(&self.placeholders[READ].clone(), 1);
            self.expected = Some((count, (self.counts[0] % COUNT_PERIOD) as f32));
        }
    }

    fn fill_inbox(&mut self) -> Buffer {
        let kept = self.inbox.take().filter(|inbox| inbox.size() >= self.sent.len() as u64);
        let inbox = kept.unwrap_or_else(|| {
            self.bind_groups.clear();
            self.buffer(
                self.sent.len() + ARGUMENT_BYTES,
                BufferUsages::UNIFORM | BufferUsages::COPY_SRC,
            )
        });
        self.queue.write_buffer(&inbox, 0, &self.sent);
        self.inbox.insert(inbox).clone()
    }

    fn encode(&mut self, inbox: &Buffer) -> wgpu::CommandBuffer {
        let mut encoder = self.device.create_command_encoder(&Default::default());
        let is_dispatch = |command: &Command| matches!(command, Command::Dispatch { .. });
        for run in self.commands.chunk_by(|one, next| is_dispatch(one) && is_dispatch(next)) {
            if let [Command::Copy { from, offset, to, bytes }] = run {
                let from = from.as_ref().unwrap_or(inbox);
                encoder.copy_buffer_to_buffer(from, *offset as u64, to, 0, *bytes as u64);
                continue;
            }
            let mut pass = encoder.begin_compute_pass(&Default::default());
            for command in run {
                let Command::Dispatch { kernel, buffers, offset, groups } = command else {
                    continue;
                };
                let bind = || bind_group(&self.device, &self.bindings, inbox, buffers);
                let bound = self.bind_groups.entry(buffers.clone()).or_insert_with(bind);
                pass.set_pipeline(&self.pipelines[*kernel as usize]);
                pass.set_bind_group(0, &*bound, &[*offset as u32]);
                let (across, down) = (GROUPS_IN_ROW.min(*groups), groups.div_ceil(GROUPS_IN_ROW));
                pass.dispatch_workgroups(across as u32, down as u32, 1);
            }
        }
        encoder.finish()
    }

    pub fn redeem(&mut self, ticket: &Ticket) -> Vec<f32> {
        if ticket.result.get().is_none() && ticket.floats > 0 {
            self.submit();
            self.wait();
        }
        ticket
            .result
            .get()
            .filter(|_| self.failure.get().is_none())
            .cloned()
            .unwrap_or_else(|| vec![f32::NAN; ticket.floats])
    }

    fn wait(&mut self) {
        let awaited = std::mem::take(&mut self.awaited);
        if self.failure.get().is_some() {
            return;
        }
        awaited.iter().for_each(|(buffer, _)| buffer.map_async(wgpu::MapMode::Read, .., drop));
        // wgpu panics if the device is lost during a wait.
        let poll = AssertUnwindSafe(|| self.device.poll(wgpu::PollType::wait_indefinitely()));
        if !matches!(catch_unwind(poll), Ok(Ok(_))) {
            self.fail(|| "it was lost".into());
        }
        self.counts[1] += 1;
        for (buffer, ticket) in awaited {
            match buffer.get_mapped_range(..) {
                Ok(bytes) if self.failure.get().is_none() => {
                    ticket.result.get_or_init(|| bytemuck::pod_collect_to_vec(&bytes));
                }
                _ => return self.fail(|| "it was lost".into()),
            }
            buffer.unmap();
            if buffer.size() <= KEPT_RESULT_BYTES && self.spare.len() < KEPT_RESULTS {
                self.spare.push(buffer);
            }
        }
        if self.expected.take().is_some_and(|(count, sent)| count.result.get() != Some(&vec![sent]))
        {
            self.fail(|| "it dropped some of its work".into());
        }
    }
}

fn bind_group(
    device: &wgpu::Device,
    layout: &wgpu::BindGroupLayout,
    inbox: &Buffer,
    buffers: &[Buffer],
) -> BindGroup {
    let size = wgpu::BufferSize::new(ARGUMENT_BYTES as u64);
    let arguments =
        wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer: inbox, offset: 0, size });
    let resources = [arguments].into_iter().chain(buffers.iter().map(Buffer::as_entire_binding));
    let entries: Vec<_> = (0..)
        .zip(resources)
        .map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource })
        .collect();
    device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries: &entries })
}
