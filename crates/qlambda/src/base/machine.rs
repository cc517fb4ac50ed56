//! The cores and the memory at hand.

use std::{fs, path::Path, sync::LazyLock};

use crate::{
    Result,
    base::error::{ensure, invalid},
};

/// The most memory that this process could have.
static MEMORY: LazyLock<f64> = LazyLock::new(|| memory().total);

/// In bytes. What the system does not tell is infinite.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Memory {
    total: f64,
    free: f64,
}

/// The bytes that this process and its children can still take, within the limits of the machine,
/// a container, a batch job or a service.
pub fn free_memory() -> f64 {
    memory().free
}

fn memory() -> Memory {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    let [total, free] = [system.total_memory(), system.available_memory()]
        .map(|bytes| if bytes == 0 { f64::INFINITY } else { bytes as f64 });
    let membership = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    within_cgroups(Memory { total, free }, &membership, "/sys/fs/cgroup".as_ref())
}

/// Slurm and systemd set their limit on the process's own control group or on one above it, while
/// `sysinfo` reads only the root.
fn within_cgroups(mut memory: Memory, membership: &str, root: &Path) -> Memory {
    for line in membership.lines() {
        let (mount, group, limit_file, used_key) = match line.splitn(3, ':').collect::<Vec<_>>()[..]
        {
            [_, "", group] => ("", group, "memory.max", "anon "),
            [_, kinds, group] if kinds.split(',').any(|kind| kind == "memory") => {
                ("memory", group, "memory.limit_in_bytes", "total_rss ")
            }
            _ => continue,
        };
        for group in Path::new(group.trim_start_matches('/')).ancestors() {
            let read = |file, key| -> Option<f64> {
                let text = fs::read_to_string(root.join(mount).join(group).join(file)).ok()?;
                text.lines().find_map(|line| line.strip_prefix(key)?.parse().ok())
            };
            if let Some(limit) = read(limit_file, "") {
                // The rest of what a group uses is cached files, which the kernel gives up.
                let left = (limit - read("memory.stat", used_key).unwrap_or(0.0)).max(0.0);
                memory = Memory { total: memory.total.min(limit), free: memory.free.min(left) };
            }
        }
    }
    memory
}

/// As many threads as there are cores, but no more than the user's `limit`.
pub(crate) fn threads(limit: Option<usize>) -> usize {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    limit.unwrap_or(cores).min(cores)
}

/// That many [`threads`], but no more than the `jobs`.
pub(crate) fn pool(limit: Option<usize>, jobs: usize) -> Result<rayon::ThreadPool> {
    rayon::ThreadPoolBuilder::new()
        .num_threads(threads(limit).min(jobs))
        .build()
        .map_err(|error| invalid!("cannot start threads: {error}"))
}

pub(crate) fn gibibytes(bytes: f64) -> f64 {
    bytes / f64::from(1 << 30)
}

/// Refuses a part that is too large, before any memory is spent on it.
pub(crate) fn require_memory(bytes: f64, part: &str, advice: &str) -> Result<()> {
    ensure!(
        bytes <= *MEMORY,
        "{part} would take {:.1} GiB, and this machine has {:.1} GiB; {advice}",
        gibibytes(bytes),
        gibibytes(*MEMORY)
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_limit_above_the_process_counts_in_both_versions_of_cgroups() {
        let root = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("job/step/memory.max", "max\n"),
            ("job/memory.max", "600\n"),
            ("job/memory.stat", "file 400\nanon_thp 7\nanon 100\n"),
            ("other/memory.max", "1\n"),
            ("memory/memory.limit_in_bytes", "900\n"),
            ("memory/job/memory.limit_in_bytes", "300\n"),
            ("memory/job/memory.stat", "rss 5\ntotal_rss 50\n"),
        ] {
            let path = root.path().join(file);
            fs::create_dir_all(path.parent().unwrap())
                .and_then(|()| fs::write(path, text))
                .unwrap();
        }
        for (membership, total, free) in [
            ("0::/job/step\n", 600.0, 500.0),
            ("5:cpu:/other\n4:memory:/job/step\n0::/\n", 300.0, 250.0),
            // A container sees its own group as the root.
            ("4:memory:/docker/1f2e\n", 900.0, 800.0),
            ("", 1000.0, 800.0),
        ] {
            let found =
                within_cgroups(Memory { total: 1000.0, free: 800.0 }, membership, root.path());
            assert_eq!(found, Memory { total, free }, "{membership}");
        }
    }
}
