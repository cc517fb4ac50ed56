//! Chooses an adapter, and opens it.

use std::cmp::Reverse;

use pollster::block_on;
use wgpu::{AdapterInfo, Backend, Backends, DeviceType};

const CHOICE: &str = "QLAMBDA_GPU";

/// Which adapters will do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wanted {
    /// A card of its own, or Apple's. Other built-in graphics seldom beat the CPU beside them.
    Fast,
    /// Even one in software.
    Any,
}

/// Higher is better, and from `FAST` up an adapter is [`Wanted::Fast`].
fn rank(kind: DeviceType, backend: Backend) -> u8 {
    match kind {
        DeviceType::DiscreteGpu => FAST + 1,
        DeviceType::IntegratedGpu if backend == Backend::Metal && cfg!(target_arch = "aarch64") => {
            FAST
        }
        DeviceType::IntegratedGpu => 2,
        DeviceType::VirtualGpu | DeviceType::Other => 1,
        DeviceType::Cpu => 0,
    }
}

const FAST: u8 = 3;

pub(crate) fn open(wanted: Wanted) -> Result<(String, wgpu::Device, wgpu::Queue), String> {
    let backends = Backends::PRIMARY;
    let options = wgpu::InstanceDescriptor::new_without_display_handle();
    let flags = wgpu::InstanceFlags::empty();
    let instance =
        wgpu::Instance::new(wgpu::InstanceDescriptor { backends, flags, ..options }.with_env());
    let found = block_on(instance.enumerate_adapters(backends));
    let mut found: Vec<_> =
        found.into_iter().map(|adapter| (adapter.get_info(), adapter)).collect();
    let rank = |info: &AdapterInfo| rank(info.device_type, info.backend);
    found.sort_by_key(|(info, _)| Reverse(rank(info)));

    let choice = std::env::var(CHOICE).unwrap_or_default().to_lowercase();
    let is_chosen = |index: usize, info: &AdapterInfo| {
        choice
            .parse()
            .map_or_else(|_| info.name.to_lowercase().contains(&choice), |own: usize| own == index)
    };
    let mut fitting = found.iter().enumerate().filter(|(index, (info, _))| {
        is_chosen(*index, info) && (wanted == Wanted::Any || rank(info) >= FAST)
    });
    let Some((_, (info, adapter))) = fitting.next() else {
        let names: Vec<_> = found.iter().map(|(info, _)| info.name.as_str()).collect();
        return Err(match names[..] {
            [] => "no GPU was found; it needs a driver for Vulkan, Metal or DirectX 12".into(),
            _ => format!("no adapter fits {CHOICE}={choice}; there are: {}", names.join(", ")),
        });
    };
    let request =
        wgpu::DeviceDescriptor { required_limits: adapter.limits(), ..Default::default() };
    let (device, queue) = block_on(adapter.request_device(&request))
        .map_err(|error| format!("{} cannot be opened: {error}", info.name))?;
    Ok((info.name.clone(), device, queue))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn software_is_never_fast() {
        for backend in Backend::ALL {
            assert!(rank(DeviceType::Cpu, backend) < FAST);
            assert!(rank(DeviceType::DiscreteGpu, backend) >= FAST);
        }
    }
}
