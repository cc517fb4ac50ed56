//! Finds adapters, and opens one.

use std::{cmp::Reverse, path::Path, sync::LazyLock};

use pollster::block_on;
use wgpu::{Adapter, AdapterInfo, Backend, Backends, DeviceType};

use crate::visibility::{self, Card};

const CHOICE: &str = "QLAMBDA_GPU";
pub(crate) const NO_DRIVER: &str = "no GPU was found; it needs a driver for Vulkan, Metal or DirectX 12, and NVIDIA's containers have one only if NVIDIA_DRIVER_CAPABILITIES includes `graphics`";

/// Which adapters will do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wanted {
    /// A discrete card, or Apple's. Other built-in graphics seldom beat the CPU beside them.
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

/// It is never dropped: that would unload the driver while other threads may be in it.
static INSTANCE: LazyLock<wgpu::Instance> = LazyLock::new(|| {
    let (backends, flags) = (Backends::PRIMARY, wgpu::InstanceFlags::empty());
    let options = wgpu::InstanceDescriptor::new_without_display_handle();
    wgpu::Instance::new(wgpu::InstanceDescriptor { backends, flags, ..options }.with_env())
});

/// The adapters that will do, the best first.
pub(crate) fn candidates(wanted: Wanted) -> Result<Vec<Adapter>, String> {
    let mut found = block_on(INSTANCE.enumerate_adapters(Backends::PRIMARY));
    let rank = |adapter: &Adapter| rank(adapter.get_info().device_type, adapter.get_info().backend);
    found.sort_by_key(|adapter| (Reverse(rank(adapter)), adapter.get_info().device_pci_bus_id));

    if let Some(list) = std::env::var_os(visibility::VARIABLE).filter(|_| !found.is_empty()) {
        let (list, cards) = (list.to_string_lossy(), Vec::from_iter(found.iter().map(Card::of)));
        let visible = visibility::visible(&cards, &list);
        if visible.is_empty() && wanted == Wanted::Any {
            return Err(format!("{}={list} hides every GPU", visibility::VARIABLE));
        }
        found = visible.into_iter().map(|index| found[index].clone()).collect();
    } else if wanted == Wanted::Fast
        && Path::new("/dev/nvidiactl").exists()
        && found.iter().all(|adapter| rank(adapter) < FAST)
    {
        // A card is there for CUDA alone, so its user expects it to be taken.
        return Err(NO_DRIVER.into());
    }

    let choice = std::env::var(CHOICE).unwrap_or_default().to_lowercase();
    let is_chosen = |&(index, adapter): &(usize, &Adapter)| {
        choice.parse().map_or_else(
            |_| name(adapter).to_lowercase().contains(&choice),
            |number: usize| number == index,
        )
    };
    let mut chosen: Vec<_> =
        found.iter().enumerate().filter(is_chosen).map(|pair| pair.1.clone()).collect();
    if chosen.is_empty() && !found.is_empty() {
        let names: Vec<_> = found.iter().map(name).collect();
        return Err(format!("no adapter fits {CHOICE}={choice}; there are: {}", names.join("; ")));
    }
    chosen.retain(|adapter| wanted == Wanted::Any || rank(adapter) >= FAST);
    Ok(chosen)
}

/// One card can appear under several back ends.
pub(crate) fn name(adapter: &Adapter) -> String {
    let AdapterInfo { name, backend, .. } = adapter.get_info();
    format!("{name} on {backend:?}")
}

pub(crate) fn open(adapter: &Adapter) -> Result<(wgpu::Device, wgpu::Queue), String> {
    let request =
        wgpu::DeviceDescriptor { required_limits: adapter.limits(), ..Default::default() };
    block_on(adapter.request_device(&request)).map_err(|error| error.to_string())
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
