//! `CUDA_VISIBLE_DEVICES`, by which schedulers and users share out a machine's cards. Only CUDA
//! reads it, so the graphics drivers show every card.

use wgpu::{Adapter, Backend};

pub(crate) const VARIABLE: &str = "CUDA_VISIBLE_DEVICES";
/// NVIDIA's number as a PCI vendor.
const NVIDIA: u32 = 0x10de;

/// What the variable can know an adapter by.
pub(crate) struct Card {
    is_nvidia: bool,
    backend: Backend,
    /// As `nvidia-smi -L` prints it. Only NVIDIA's driver for Linux tells it.
    uuid: Option<String>,
}

impl Card {
    pub fn of(adapter: &Adapter) -> Self {
        let info = adapter.get_info();
        let path = format!("/proc/driver/nvidia/gpus/{}/information", info.device_pci_bus_id);
        let text = std::fs::read_to_string(path).unwrap_or_default();
        let uuid =
            text.lines().find_map(|line| Some(line.strip_prefix("GPU UUID:")?.trim().into()));
        Self { is_nvidia: info.vendor == NVIDIA, backend: info.backend, uuid }
    }
}

/// The indices of the `cards` that `list` names, in its order. As in CUDA, an entry is a number or
/// the start of a UUID, and the list ends before the first entry that names no card.
///
/// Numbers count NVIDIA's cards, or all if there is none of those, in the order given.
pub(crate) fn visible(cards: &[Card], list: &str) -> Vec<usize> {
    let Some(first) = cards.iter().find(|card| card.is_nvidia).or(cards.first()) else {
        return Vec::new();
    };
    // One card can appear under several back ends, and must be counted once.
    let is_counted =
        |card: &Card| (card.is_nvidia, card.backend) == (first.is_nvidia, first.backend);
    let counted = || (0..cards.len()).filter(|&index| is_counted(&cards[index]));
    let find = |entry: &str| {
        if let Ok(number) = entry.parse() {
            return counted().nth(number);
        }
        let has_uuid = |card: &Card| card.uuid.as_ref().is_some_and(|uuid| uuid.starts_with(entry));
        let matches: Vec<_> = counted().filter(|&index| has_uuid(&cards[index])).collect();
        (entry.starts_with("GPU-") && matches.len() == 1).then(|| matches[0])
    };
    list.split(',').map(str::trim).map_while(find).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_list_is_read_as_cuda_reads_it() {
        let card = |backend, uuid: Option<&str>| Card {
            is_nvidia: uuid.is_some(),
            backend,
            uuid: uuid.map(String::from),
        };
        let cards = [
            card(Backend::Vulkan, None),
            card(Backend::Vulkan, Some("GPU-a1")),
            card(Backend::Dx12, Some("GPU-a1")),
            card(Backend::Vulkan, Some("GPU-a2")),
            card(Backend::Vulkan, Some("GPU-b3")),
        ];
        for (list, wanted) in [
            ("2, 1", &[4, 3][..]),
            ("0,2,-1,1", &[1, 4]),
            ("GPU-b,GPU-a1", &[4, 1]),
            ("GPU-a", &[]),
            ("MIG-a1", &[]),
            ("3", &[]),
            ("", &[]),
        ] {
            assert_eq!(visible(&cards, list), wanted, "{list}");
        }
        assert_eq!(visible(&cards[..1], "0"), [0]);
    }
}
