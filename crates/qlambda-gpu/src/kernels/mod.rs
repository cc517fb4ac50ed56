//! The compute kernels, which all have the same bindings.

use wgpu::{BindGroupLayout, BufferBindingType, ComputePipeline};

/// Arrays that a kernel may only read, and that it may write.
pub const READ: usize = 4;
pub const WRITTEN: usize = 3;
/// The room for each dispatch's numbers. No adapter asks for a wider alignment.
pub const ARGUMENT_BYTES: usize = 256;
/// Threads in a workgroup.
pub const GROUP: usize = 64;

macro_rules! kernels {
    ($($file:literal { $($name:ident = $entry:literal,)* })*) => {
        #[derive(Clone, Copy, Debug)]
        pub enum Kernel {
            $($($name,)*)*
        }

        const MODULES: &[(&str, &[&str])] =
            &[$((concat!(include_str!("common.wgsl"), include_str!($file)), &[$($entry),*])),*];
    };
}

kernels! {
    "layers.wgsl" {
        ForwardProduct = "forward_product",
        GradientProduct = "gradient_product",
        BackwardProduct = "backward_product",
        FinishForward = "finish_forward",
        FinishGradient = "finish_gradient",
        FinishBackward = "finish_backward",
        Normalize = "normalize_forward",
        NormalizeBackward = "normalize_backward",
        PlaceVectors = "place_vectors",
        OuterProduct = "outer_product",
    }
    "recurrence.wgsl" {
        Recur = "recur_forward",
        RecurBackward = "recur_backward",
        Skip = "skip_forward",
        SkipBackward = "skip_backward",
    }
    "arrays.wgsl" {
        Count = "count_submission",
        Mix = "mix_arrays",
        Multiply = "multiply",
        ProductSum = "product_sum",
        Rescale = "rescale",
        Squares = "add_squares",
        Length = "finish_length",
        Descend = "descend",
    }
}

/// The bindings, and the pipeline of each [`Kernel`] in their order.
pub fn compile(device: &wgpu::Device) -> (BindGroupLayout, Vec<ComputePipeline>) {
    let entry = |binding: usize| wgpu::BindGroupLayoutEntry {
        binding: binding as u32,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty: wgpu::BindingType::Buffer {
            ty: match binding {
                0 => BufferBindingType::Uniform,
                _ => BufferBindingType::Storage { read_only: binding <= READ },
            },
            has_dynamic_offset: binding == 0,
            min_binding_size: None,
        },
        count: None,
    };
    let entries: Vec<_> = (0..=READ + WRITTEN).map(entry).collect();
    let bindings = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
        label: None,
        entries: &entries,
    });
    let layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
        bind_group_layouts: &[Some(&bindings)],
        ..Default::default()
    });
    let mut pipelines = Vec::new();
    for &(source, entries) in MODULES {
        let source = wgpu::ShaderSource::Wgsl(source.into());
        let module =
            device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source });
        pipelines.extend(entries.iter().map(|&entry| {
            device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: Some(entry),
                layout: Some(&layout),
                module: &module,
                entry_point: Some(entry),
                // Every kernel writes its workgroup's memory before it reads it.
                compilation_options: wgpu::PipelineCompilationOptions {
                    zero_initialize_workgroup_memory: false,
                    ..Default::default()
                },
                cache: None,
            })
        }));
    }
    (bindings, pipelines)
}
