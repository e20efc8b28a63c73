//! What the operating system says about this process. All that differs between Linux and macOS is here.

use std::{fs, time::Duration};

pub use os::{private_bytes, resident_bytes};
use rustix::{
    process::{Resource, Rlimit, getrlimit, setrlimit},
    time::{ClockId, clock_gettime},
};

/// Many systems start a process with 1,024 files or fewer, and allow far more for the asking.
pub fn allow_most_open_files() {
    /// What macOS takes where it refuses "unlimited".
    const OPEN_MAX: u64 = 10_240;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).or_else(|_| {
        setrlimit(Resource::Nofile, Rlimit { current: current.map(|files| files.max(OPEN_MAX)), maximum })
    });
    make_room_for_descriptors();
}

/// Each time that Linux doubles the table of descriptors, it stalls a process with threads for tens of milliseconds.
/// That would come in the middle of a burst of connections, so it is done once, best before any thread starts.
fn make_room_for_descriptors() {
    const USUAL_MOST: u64 = 65_536;
    let count = getrlimit(Resource::Nofile).current.unwrap_or(USUAL_MOST).min(USUAL_MOST);
    // If it fails, the table only grows later.
    let _ = rustix::io::fcntl_dupfd_cloexec(std::io::stderr(), count as i32 - 1);
}

/// Whether a signal is a fault or an `abort` of the thread that got it. Any other lands on a thread by chance.
pub fn is_meant_for_this_thread(signal: &libc::siginfo_t) -> bool {
    let is_fault = (1..=0xff).contains(&signal.si_code);
    is_fault || os::is_abort(signal)
}

pub fn open_files() -> Option<usize> {
    fs::read_dir(os::DESCRIPTORS).ok().map(Iterator::count)
}

pub fn processor_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}

/// The least of what the machine has, and what the process's container and address space allow.
pub fn allowed_bytes() -> usize {
    // SAFETY: it only reads a setting.
    let pages = usize::try_from(unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) }).ok();
    let of_machine = pages.and_then(|pages| pages.checked_mul(rustix::param::page_size()));
    // Stacks and the allocator's reserves take address space that is never resident.
    let of_address_space = getrlimit(Resource::As).current.and_then(|bytes| usize::try_from(bytes / 2).ok());
    [of_machine, os::container_bytes(), of_address_space].into_iter().flatten().min().unwrap_or(usize::MAX)
}

#[cfg(target_os = "linux")]
mod os {
    use std::{fs, path::Path};

    pub const DESCRIPTORS: &str = "/proc/self/fd";

    pub fn is_abort(signal: &libc::siginfo_t) -> bool {
        signal.si_code == libc::SI_TKILL
    }

    pub fn resident_bytes() -> Option<usize> {
        status_bytes("VmRSS:")
    }

    /// Resident memory that the system cannot take back by dropping the pages of a file.
    pub fn private_bytes() -> Option<usize> {
        status_bytes("RssAnon:")
    }

    /// The lowest limit of the process's cgroups, in either version, and of those above them.
    pub fn container_bytes() -> Option<usize> {
        let groups = fs::read_to_string("/proc/self/cgroup").ok()?;
        let paths = groups.lines().filter_map(|line| line.splitn(3, ':').nth(2));
        let files = paths.flat_map(|path| Path::new(path).ancestors()).flat_map(|group| {
            let group = group.display();
            [format!("/sys/fs/cgroup{group}/memory.max"), format!("/sys/fs/cgroup/memory{group}/memory.limit_in_bytes")]
        });
        files.filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok()).min()
    }

    /// From a line such as `VmRSS:  8000 kB`.
    fn status_bytes(label: &str) -> Option<usize> {
        let text = fs::read_to_string("/proc/self/status").ok()?;
        let amount = text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?;
        amount.parse::<usize>().ok()?.checked_mul(1024)
    }
}

#[cfg(not(target_os = "linux"))]
mod os {
    /// This counts the binary's own pages too, so it errs towards caution.
    pub use self::resident_bytes as private_bytes;

    pub const DESCRIPTORS: &str = "/dev/fd";

    pub fn is_abort(signal: &libc::siginfo_t) -> bool {
        signal.si_pid as u32 == std::process::id()
    }

    pub fn resident_bytes() -> Option<usize> {
        memory_stats::memory_stats().map(|stats| stats.physical_mem)
    }

    pub fn container_bytes() -> Option<usize> {
        None
    }
}

#[cfg(test)]
mod tests {
    #[test]
    #[cfg(target_os = "linux")]
    fn the_table_of_descriptors_is_grown_ahead_of_need() {
        super::allow_most_open_files();
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let size = status.lines().find_map(|line| line.strip_prefix("FDSize:")).unwrap().trim().parse::<u64>().unwrap();
        assert!(size >= super::getrlimit(super::Resource::Nofile).current.unwrap().min(65_536));
    }

    #[test]
    fn the_figures_are_plausible() {
        let resident = super::resident_bytes().unwrap();
        assert!((1 << 20..super::allowed_bytes()).contains(&resident));
        assert!(super::private_bytes().unwrap() > 0 && super::open_files().unwrap() >= 3);
        assert!(!super::processor_time().is_zero());
    }
}
