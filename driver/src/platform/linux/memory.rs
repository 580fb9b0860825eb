//! Gives back the memory that only a start, or a burst of work, needed.

use std::ops::Range;
use std::{env, fs, hint};

use super::sys;

/// Room for the frames that are in use while the stack is cut.
const STACK_IN_USE: usize = 4 << 10;
/// Like the program itself, these are never unloaded.
const LIBRARIES: [&str; 3] = ["/libc.so.6", "/libm.so.6", "/libgcc_s.so.1"];

/// Gives back free heap, which glibc keeps after a burst of large messages, the unused part of the
/// main stack, and the mappings of code that has run. Does nothing on other systems.
///
/// Most code runs only at the start of a process or a session. What is still in use comes back
/// from the page cache as it is needed.
#[inline(never)] // In a large frame, live locals could lie far below `local`.
pub fn release_unused_memory() {
    let local = 0_u8;
    let here = hint::black_box(&raw const local).addr();
    let unused = unused_ranges(here).unwrap_or_default();
    sys::trim_heap();
    unused.into_iter().for_each(sys::discard);
}

/// Pages whose contents do not matter, or that read the same when they are mapped again.
pub(super) struct Unused(Range<usize>);

impl Unused {
    pub(super) fn range(self) -> Range<usize> {
        self.0
    }
}

fn unused_ranges(here: usize) -> Option<Vec<Unused>> {
    let smaps = fs::read_to_string("/proc/self/smaps").ok()?;
    let program = env::current_exe().ok()?;
    let ranges = select(&smaps, program.to_str()?, here, rustix::param::page_size());
    Some(ranges.into_iter().map(Unused).collect())
}

/// Code and constants with no private page, in memory or in swap, and the main stack well below
/// `here`.
fn select(smaps: &str, program: &str, here: usize, page: usize) -> Vec<Range<usize>> {
    let (mut unused, mut code) = (Vec::new(), None);
    for line in smaps.lines() {
        let mut words = line.split_ascii_whitespace();
        let (first, second) = (words.next().unwrap_or_default(), words.next());
        if matches!(first, "Anonymous:" | "Swap:") && second != Some("0") {
            code = None;
        } else if first == "VmFlags:" {
            unused.extend(code.take());
        } else if let Some((start, end)) = first.split_once('-')
            && let [Ok(start), Ok(end)] = [start, end].map(|it| usize::from_str_radix(it, 16))
        {
            let stays = LIBRARIES
                .iter()
                .chain([&program])
                .any(|path| line.ends_with(path));
            // Tables that the loader has filled in are read-only too, but never begin a file.
            let is_first = words.next() == Some("00000000");
            let is_constant = second == Some("r-xp") || second == Some("r--p") && is_first;
            code = (stays && is_constant).then_some(start..end);
            if words.nth(2) == Some("[stack]") && (start + STACK_IN_USE..end).contains(&here) {
                unused.push(start..(here - STACK_IN_USE) / page * page);
            }
        }
    }
    unused
}

#[cfg(test)]
mod tests {
    use super::select;

    #[test]
    fn only_what_can_be_had_again_is_discarded() {
        let smaps = [
            ("1000-2000 r--p 00000000 fe:00 7 /my tools/pool", 0, 0),
            ("2000-3000 r-xp 00001000 fe:00 7 /my tools/pool", 4, 0),
            ("3000-4000 r-xp 00002000 fe:00 7 /my tools/pool", 0, 4),
            ("4000-5000 r--p 00003000 fe:00 7 /my tools/pool", 0, 0),
            ("5000-6000 rw-p 00000000 fe:00 7 /my tools/pool", 0, 0),
            ("6000-7000 r-xp 00001000 fe:00 9 /lib/libc.so.6", 0, 0),
            ("7000-8000 r-xp 00000000 00:00 0", 0, 0),
            ("8000-9000 r-xp 00000000 fe:00 8 /lib/plugin.so", 0, 0),
            ("10000-20000 rw-p 00000000 00:00 0 [stack]", 40, 0),
        ];
        let smaps = smaps.map(|(head, private, swapped)| {
            format!("{head}\nAnonymous: {private} kB\nSwap: {swapped} kB\nVmFlags: rd\n")
        });
        let from = |here| select(&smaps.concat(), "/my tools/pool", here, 0x1000);
        assert_eq!(
            from(0x18010),
            [0x1000..0x2000, 0x6000..0x7000, 0x10000..0x17000]
        );
        assert_eq!(from(0x90000), [0x1000..0x2000, 0x6000..0x7000]);
    }
}
